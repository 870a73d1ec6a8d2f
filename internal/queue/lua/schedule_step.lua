-- What claims and endings do to a repeating task. The ending of one names the slot that
-- follows, as its holder knew the schedule, or 0 for none.

local function startsAreLimited(r)
  local lane = laneOf(r)
  return lanes.whole.limit.starts > 0 or lane ~= nil and lanes.read(lane, read('HGET', LANES, lane)).limit.starts > 0
end

-- admit notes in a task's record what its claimer must know. It returns whether the
-- claim can only move the schedule on, and so is no start.
--
-- Slots that are too late would use up a limit on starts, and so make more slots late.
-- They are skipped in a claim of their own, unless the last claim was such a one.
function api.admit(r)
  local s, begun = scheduleOf(r), r.token ~= 0
  local hasNoAttempts = r.reason == LAPSED and maxAttempts > 0 and r.attempt >= maxAttempts
  local isTooLate = maxLateness > 0 and now - r.due > maxLateness and not begun and not field(s.fields, '[xn]') and
    startsAreLimited(r)
  local isNoStart = hasNoAttempts or s.slot > now or isTooLate
  if s.fields ~= '' or begun or isNoStart then
    forgetRun(s)
    s.fields = s.fields .. (begun and ',b=1' or '') .. (isNoStart and ',q=1' or '')
    r.fields = s.fields
  end
  return isNoStart
end

-- following returns the slot that follows, given the edits since the claim, or nil.
local function following(s, named)
  local cut, slot = timesIn(s, 'k')
  if not cut or named ~= 0 and named <= cut then
    slot = named
  end
  return slot ~= 0 and not isPastTheEnd(s, slot) and slot or nil
end

local function noteSuccess(r, s, slot)
  s.previous, s.succeeded, s.givenUp, r.reason = slot, now, 0, ''
end

local function noteWriting(s)
  s.written = max(s.written, now)
  forgetRun(s)
end

-- advance moves to a slot. Once that is past where the schedule stood before a step
-- back of the clock, its successes up to there count again.
local function advance(s, slot)
  local former, previous = timesIn(s, 'z')
  if former and slot > former then
    s.previous, s.succeeded = max(s.previous, previous), max(s.succeeded, previous)
    set(s, 'z', nil)
  end
  moveTo(s, slot)
end

-- goOn makes the task wait for a slot.
local function goOn(id, r, s, slot)
  local wasNoStart = field(s.fields, 'q')
  advance(s, slot)
  noteWriting(s)
  if wasNoStart and dueOf(s) <= now then
    set(s, 'n', '1')
  end
  r.fields, r.token, r.attempt = s.fields, 0, 0
  requeue(id, r, nextLook(s))
end

-- giveUp spends a slot that has not succeeded, and returns the answer. The task dies of
-- its last, which it keeps for whoever revives it.
local function giveUp(id, r, s, spent, slot, reason)
  if slot then
    s.givenUp, r.reason = spent, reason
    goOn(id, r, s, slot)
    return 'g'
  end
  s.slot = spent
  set(s, 'x', '1')
  noteWriting(s)
  r.fields = s.fields
  markDead(id, r, reason)
  return 'd'
end

-- undoClaim makes a task wait as if it had not been claimed, and notes a reason if given.
local function undoClaim(id, r, s, due, reason)
  refund(r)
  r.reason = reason or r.reason
  if not field(s.fields, 'b') then
    r.token = 0
  end
  forgetRun(s)
  r.fields = s.fields
  requeue(id, r, due)
end

-- The endings of a claim that has not run. Each takes the slot to go on with, a time
-- and a reason, and returns the answer.
local unrun = {}

-- Skips to the slot. With a reason, the slots up to the time are given up.
function unrun.skip(id, r, s, named, spent, reason)
  local slot = following(s, named)
  if reason ~= '' then
    refund(r)
    return giveUp(id, r, s, spent, slot, reason)
  elseif named == s.slot then
    undoClaim(id, r, s, dueOf(s))
  elseif slot then
    goOn(id, r, s, slot)
  else
    succeed(id, r)
  end
  return 'k'
end

unrun.start = unrun.skip -- if api.start could not

-- Waits for the clock, which has stepped back from the time.
function unrun.wait(id, r, s, _, former)
  add(META, 'awaited', int(former))
  undoClaim(id, r, s, dueOf(s))
  return 'k'
end

-- Goes back to the slot, since the clock has stepped back from the time. The text is
-- the rule's first slot after it, if the slot itself was set by hand.
function unrun.rewind(id, r, s, named, former, first)
  local slot = following(s, named)
  if not slot and first == '' then
    undoClaim(id, r, s, dueOf(s))
    return 'k'
  end
  local earlier, previous = timesIn(s, 'z')
  setTimes(s, 'z', max(earlier or 0, former), max(previous or 0, s.previous))
  s.written, s.givenUp = now, 0
  s.previous, s.succeeded = min(s.previous, now), min(s.succeeded, now)
  if field(s.fields, 'k') and slot then
    goOn(id, r, s, slot) -- an edit has done the rest
  elseif first ~= '' then
    s.slot, s.first = named, tonumber(first)
    undoClaim(id, r, s, named)
  else
    set(s, 'h', nil)
    s.first = slot
    goOn(id, r, s, slot)
  end
  return 'k'
end

-- start is skip for a holder that keeps its lease, and runs the slot as attempt 1. It
-- returns false, and does nothing, if an edit has taken that slot away.
function api.start(id, r, named, spent, reason)
  local s = scheduleOf(r)
  if following(s, named) ~= named then
    return false
  elseif reason ~= '' then
    s.givenUp, r.reason = spent, reason
  elseif r.reason == RESERVED then
    r.reason = LAPSED
  end
  advance(s, named)
  set(s, 'b', nil)
  r.fields, r.attempt, r.due = s.fields, 1, dueOf(s)
  store(id, r)
  return true
end

-- finish applies an ending and returns the answer; or nil if the task keeps its slot,
-- and so is treated like any other.
function api.finish(id, r, named, verb, number, text)
  local s = scheduleOf(r)
  if not named then
    undoClaim(id, r, s, verb == 'snooze' and now + number or r.due, text ~= '' and text)
    return 'k'
  elseif unrun[verb] then
    return unrun[verb](id, r, s, named, number, text)
  end

  local slot = following(s, named)
  s.written = max(s.written, s.slot) -- by the clock of its claim, that had come
  if SUCCESSES[verb] then
    noteSuccess(r, s, s.slot)
    if slot and (verb ~= 'stop' or field(s.fields, 'm')) then
      goOn(id, r, s, slot)
    else
      r.fields = s.fields
      succeed(id, r)
    end
    return 'k'
  end

  local isOvertaken = (verb == 'retry' or verb == 'snooze') and slot and not field(s.fields, 'c') and now + number >= slot + s.delay
  if isOvertaken or verb == 'dead' then
    return giveUp(id, r, s, s.slot, slot, verb == 'snooze' and SNOOZED_TOO_LONG or text)
  end
  noteWriting(s)
  r.fields = s.fields
  return nil
end

-- noteSuperseded counts the result of a run during which the task was reset.
function api.noteSuperseded(r, verb, text)
  local s = scheduleOf(r)
  local slot = timesIn(s, 'o')
  if slot and SUCCESSES[verb] then
    noteSuccess(r, s, slot)
  elseif slot and (verb == 'retry' or verb == 'dead') then
    r.reason = text
  end
  forgetRun(s)
  r.fields = s.fields
end

-- recheck makes some more of the schedules due that a wrong clock has written, for a
-- worker to set them right. It returns whether any are left to look at.
function api.recheck(cursor)
  local members, ids = read('ZRANGEBYLEX', REPEATING, '(' .. cursor, '+', 'LIMIT', '0', BULK), {}
  for i, member in ipairs(members) do
    ids[i] = string.sub(member, 2)
  end
  for i, text in ipairs(valuesOf(RECORDS, ids)) do
    local r = text and decode(text) or {}
    if r.phase == 'w' and r.due > now and r.schedule and wasWrittenAhead(scheduleOf(r), r.token ~= 0) then
      refile(ids[i], r, r.fields, now)
    end
  end
  if #members == BULK then
    add(META, 'recheck', members[BULK])
  else
    remove(META, 'recheck')
  end
  flush()
  return #members == BULK
end
