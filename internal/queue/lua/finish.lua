-- Records how runs ended.

-- finishSuccesses is the shortcut for runs that have all succeeded, when each ending
-- is the start of its record. It returns whether that is so.
local function finishSuccesses(ids, records, runLanes)
  local find = string.find
  for i = 1, ENDED do
    if not records[i] or find(records[i], ARGV[FIRST_ENDING + i - 1], 1, true) ~= 1 then
      return false
    end
  end
  if lanes then
    lanes.releaseAll(ids, runLanes)
  end
  removals[PAYLOADS], removals[RECORDS], removals[RUNNING] = ids, ids, ids
  return true
end

-- finishEach returns an answer for each run.
local function finishEach(ids, records, runLanes)
  -- putOff makes a task wait again at no cost in attempts.
  local function putOff(id, r, verb, delay, why)
    refund(r)
    if verb == 'snoozeLane' and why ~= '' then
      r.reason = why
    end
    requeue(id, r, verb == 'snooze' and now + delay or r.due)
  end

  local function finishOne(id, r, ending)
    local token, nextSlot, verb, delay, text = match(ending, '^r (%d+) @?(%d*)(%a*) ?(%d*) ?(.*)$')
    nextSlot, delay = nextSlot ~= '' and tonumber(nextSlot), delay ~= '' and tonumber(delay)
    if r.phase == '!' then
      return '!'
    elseif not held(r) or r.token ~= tonumber(token) then
      return '-'
    elseif verb == 'ack' and score(read('ZSCORE', RUNNING, id) or '0') <= now then
      return '-'
    elseif verb == 'begin' and r.phase == 'r' then
      r.attempt = r.attempt + (r.reason == RESERVED and 1 or 0)
      r.reason = LAPSED
      store(id, r)
      return 'k'
    end

    local runsSlot = r.phase == 'r' and r.schedule
    if runsSlot and not nextSlot and verb ~= 'back' and verb ~= 'snooze' then
      return '?'
    elseif runsSlot and verb == 'start' and schedules().start(id, r, nextSlot, delay, text) then
      return 'b'
    end

    remove(RUNNING, id)
    if runLanes[id] then
      lanes.release(runLanes[id], id)
    end
    if verb == 'snoozeQueue' then
      upgrade()
      lanes.snooze(lanes.whole, delay)
    elseif verb == 'snoozeLane' then
      upgrade()
      lanes.snooze(runLanes[id] and lanes.changeGate(runLanes[id]) or lanes.noLane, delay)
    end

    local answer = runsSlot and schedules().finish(id, r, nextSlot, verb, delay, text)
    if answer then
      return answer
    elseif r.phase ~= 'r' then
      if r.schedule then
        schedules().noteSuperseded(r, verb, text)
      end
      supersede(id, r, now)
      return 's'
    elseif SUCCESSES[verb] then
      succeed(id, r)
    elseif verb == 'dead' then
      markDead(id, r, text)
    elseif verb == 'retry' then
      r.reason = text
      requeue(id, r, now + delay)
    elseif verb == 'move' then
      upgrade()
      r.fields = withField(r.fields, 'l', text)
      putOff(id, r, verb)
    else
      putOff(id, r, verb, delay, text)
    end
    return 'k'
  end

  local answers, ended = {}, {}
  for i, id in ipairs(ids) do
    answers[i] = records[i] and not ended[id] and finishOne(id, decode(records[i]), ARGV[FIRST_ENDING + i - 1]) or '-'
    ended[id] = ended[id] or answers[i] ~= '-'
  end
  return concat(answers)
end

local function finish()
  local ids = {unpack(ARGV, FIRST_ID, FIRST_ENDING - 1)}
  local records, runLanes = valuesOf(RECORDS, ids), lanes and lanes.lanesOfRuns(ids) or {}
  local answers
  if SHORTCUTS and keepDone == 0 and finishSuccesses(ids, records, runLanes) then
    answers = string.rep('k', ENDED)
  else
    answers = finishEach(ids, records, runLanes)
  end
  flush()
  return answers
end
