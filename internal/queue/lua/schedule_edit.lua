-- The edits of a repeating task. They hold whatever its runs do meanwhile.

-- hasBegun reports whether the task's slot has been claimed, and is not yet spent.
local function hasBegun(r)
  if r.phase == 'r' then
    return not field(r.fields, 'q') or field(r.fields, 'b') ~= nil
  end
  return r.phase == 'w' and r.token ~= 0
end

-- redirect tells the ending of a run that any slot after cut has given way to this one.
-- An earlier redirection stands if the slot that it named has come by then.
local function redirect(s, cut, slot)
  local earlierCut, earlierSlot = timesIn(s, 'k')
  if not earlierCut or earlierSlot > cut then
    setTimes(s, 'k', min(earlierCut or cut, cut), slot)
  end
end

-- changeRule gives s the rule of new. The slots that had come by the time of the put stay.
local function changeRule(r, s, new)
  local putAt = new.written
  if s.slot <= putAt and not field(s.fields, 'p') then
    if s.first <= putAt then
      local earlier = field(new.fields, 'c') and field(s.fields, 'h') or ''
      set(s, 'h', earlier .. format('%d:%d:', s.first, putAt) .. s.rule .. '|')
    end
  elseif not hasBegun(r) then
    moveTo(s, new.first)
  end
  if r.phase == 'r' then
    redirect(s, putAt, new.first)
  end
  s.rule, s.first, s.written = new.rule, new.first, max(s.written, now)
  set(s, 'a', field(new.fields, 'a'))
end

-- revise puts a schedule over one that is waiting or running.
local function revise(id, r, new, payload)
  local s, due = scheduleOf(r), r.due
  local function differs(name)
    return field(s.fields, name) ~= field(new.fields, name)
  end
  local newRule, newEnd, newDelay = s.rule ~= new.rule, s.ends ~= new.ends, s.delay ~= new.delay
  local newSlots = newRule or newEnd or newDelay or differs('c')
  if r.phase == 'r' and (newSlots or differs('l') or read('HGET', PAYLOADS, id) ~= payload) then
    set(s, 'm', '1')
  end

  if newRule then
    changeRule(r, s, new)
  end
  s.ends, s.delay = new.ends, new.delay
  if s.fields ~= new.fields then
    for _, name in ipairs({'j', 'c', 'l', 't'}) do
      set(s, name, field(new.fields, name))
    end
    set(s, 'p', field(s.fields, 'p') or field(new.fields, 'p'))
  end

  local begun = hasBegun(r)
  if newEnd and isPastTheEnd(s, new.written) or (newRule or newEnd) and not begun and isPastTheEnd(s, s.slot) then
    cancel(id, r)
    return
  elseif not begun and (newRule or newDelay) then
    due = nextLook(s)
  elseif r.phase == 'w' and begun and newSlots and not field(s.fields, 'c') and not isPastTheEnd(s, new.first) then
    due = min(due, new.first + s.delay) -- a back-off gives way to the next slot
  end
  add(PAYLOADS, id, payload)
  if newSlots or s.fields ~= r.fields then
    refile(id, r, s.fields, due)
  end
end

-- put creates or edits a repeating task. Its options are the fields of a new one.
function api.put(id, r, was, payload, options)
  local new, old = cutSchedule(options), was ~= '-' and r and r.schedule
  if old and (was == 'w' or was == 'r') then
    revise(id, r, new, payload)
    return
  elseif isPastTheEnd(new, new.slot) then
    local isThePutThatMadeIt = old and old.rule == new.rule and old.ends == new.ends
    if was ~= '-' and was ~= 'k' and not isThePutThatMadeIt then
      cancel(id, r or newRecord())
    end
    return
  end

  if old and was == 'd' then
    new.previous, new.succeeded = old.previous, old.succeeded
  end
  local fields = new.fields
  if r then
    api.drop(r)
    fields = fields .. string.gsub(r.fields, field(fields, 'p') and ',[ltewp]=[^,]*' or ',[ltew]=[^,]*', '')
  end
  add(PAYLOADS, id, payload)
  r = r or newRecord()
  r.schedule, r.reason = new, ''
  if was == '-' and r.phase == 'w' then
    r.fields = fields
    requeue(id, r, dueOf(new))
  else
    replace(id, r, dueOf(new), '0', fields)
  end
end

-- reset makes a time the next slot. With `again`, a slot that has been tried is kept,
-- and only its attempts start anew.
function api.reset(id, r, time, again)
  local s, due = scheduleOf(r), max(time, now)
  if r.phase == 'r' then
    setTimes(s, 'o', s.slot, 0)
  end
  if not (again and (r.phase == 'd' or hasBegun(r))) then
    moveTo(s, due)
    s.written = now
  end
  set(s, 'x', '1')
  replace(id, r, due, '0', s.fields)
end

-- resume ends a pause, after which the schedule goes on with the slot. The caller worked
-- that out from the options' field r, and says with g that a slot which has begun is
-- outdated. It returns false, and does nothing, if the schedule has changed since.
function api.resume(id, r, slot, options)
  local s, seen, due = scheduleOf(r), cutSchedule(options), r.due
  if not seen or seen.rule ~= s.rule or seen.first ~= s.first or seen.slot ~= s.slot then
    return false
  end
  set(s, 'p', nil)
  local keepsItsSlot = (hasBegun(r) or field(s.fields, 'x')) and not field(options, 'g')
  if r.phase == 'r' or r.phase ~= 'd' and keepsItsSlot then
    if slot ~= s.slot then
      s.first = slot
      set(s, 'h', nil)
      setTimes(s, 'k', 0, slot)
    end
    due = wasWrittenAhead(s, hasBegun(r)) and min(due, now) or due
  elseif r.phase ~= 'd' and slot ~= s.slot and isPastTheEnd(s, slot) then
    cancel(id, r)
    return true
  elseif r.phase ~= 'd' then
    if slot ~= s.slot then
      moveTo(s, slot)
      s.written = max(s.written, now)
    end
    if r.phase == 'w' then
      r.token, r.attempt = 0, 0
    end
    due = nextLook(s)
  end
  refile(id, r, s.fields, due)
  return true
end
