-- The changes of a task that several scripts make.

-- upgrade gives the queue format 2, with the next flush.
local function upgrade()
  version = '2'
  lanes = lanes or openLanes()
end

-- changeOnce is once, for a script that changes the queue. If that has format 2 and the
-- caller has left out its keys, nothing is done, and the reply asks for them.
local function changeOnce(apply, expand)
  return once(function()
    if version == '2' and not LANES then
      return '2!'
    end
    local reply = apply()
    if soonerStart or firstDeath then
      wakeWorkers()
    end
    return status() .. reply
  end, expand)
end

-- schedules returns the functions for repeating tasks, which are defined at the first need.
local openSchedules, openedSchedules
local function schedules()
  openedSchedules = openedSchedules or openSchedules()
  return openedSchedules
end

local function isPaused(r)
  return field(r.fields, 'p') ~= nil
end

local function removeRepeating(id)
  remove(REPEATING, '0' .. id)
  remove(REPEATING, '1' .. id)
end

local function store(id, r)
  add(RECORDS, id, encode(r))
  if not r.schedule then
    return
  elseif r.phase == 'k' then
    removeRepeating(id)
  else
    local isFailing = r.reason ~= '' and not isPaused(r)
    remove(REPEATING, (isFailing and '1' or '0') .. id)
    add(REPEATING, '0', (isFailing and '0' or '1') .. id)
  end
end

local function laneOf(r)
  return lanes and field(r.fields, 'l')
end

-- addWaiting makes a task wait, in a lane or else in none.
local function addWaiting(id, due, lane)
  if lane then
    lanes.addWaiting(lane, id, due)
  else
    soonest = min(soonest, due)
    add(WAITING, int(due), id)
  end
end

-- parkedMember sorts by group and then by due time. A parked task's record holds
-- the group in place of a token.
local function parkedMember(id, r)
  return format('%015d%018d', r.token, max(r.due, 0)) .. id
end

-- removeFromSets takes a task that no run holds out of the sets that it is in.
local function removeFromSets(id, r)
  if r.phase == 'd' then
    remove(DEAD, id)
  elseif r.phase == 'k' then
    remove(DONE, id)
  elseif laneOf(r) then
    lanes.removeWaiting(laneOf(r), id)
  else
    remove(WAITING, id)
  end
  if r.phase == 'p' then
    remove(PARKED, parkedMember(id, r))
  end
end

-- addToSets puts a waiting task in its sets. One that is paused waits there for ever.
local function addToSets(id, r)
  addWaiting(id, isPaused(r) and 300000000000000000 or r.due, laneOf(r))
end

-- requeue makes a task wait with the attempts that it has spent.
local function requeue(id, r, due)
  r.phase, r.due = 'w', due
  store(id, r)
  addToSets(id, r)
end

-- refile gives a task other fields and another due time, and leaves it in its state.
local function refile(id, r, fields, due)
  if held(r) or r.phase == 'd' then
    r.fields, r.due = fields, due
    store(id, r)
  else
    removeFromSets(id, r)
    r.fields = fields
    requeue(id, r, due)
  end
end

-- forgetFailure is for a task that starts anew. A repeating one fails until it succeeds.
local function forgetFailure(r)
  r.reason = not r.schedule and '' or r.reason == RESERVED and LAPSED or r.reason
end

-- restart makes a task wait as if it were new.
local function restart(id, r, due)
  if r.early == '0' and r.fields == '' and not r.schedule then
    remove(RECORDS, id)
    addWaiting(id, due)
  else
    r.token, r.attempt = 0, 0
    forgetFailure(r)
    requeue(id, r, due)
  end
end

-- replace starts a new version of a task, with the given fields. If a run holds the
-- id, the new version stays in the record until that run ends.
local function replace(id, r, due, early, fields)
  if not r and early == '0' and fields == '' then
    addWaiting(id, due)
    return
  end
  r = r or newRecord()
  if held(r) then
    r.phase = (r.phase == 'c' or r.phase == 'x') and 'x' or 'n'
    r.due, r.early, r.fields = due, early, fields
    forgetFailure(r)
    store(id, r)
  else
    removeFromSets(id, r)
    r.early, r.fields = early, fields
    restart(id, r, due)
  end
end

local function delete(id, r)
  remove(RECORDS, id)
  remove(PAYLOADS, id)
  if r.schedule then
    removeRepeating(id)
  end
end

-- cancel deletes a task. If a run holds its id, the record stays until that ends.
local function cancel(id, r)
  if held(r) then
    if r.schedule then
      removeRepeating(id)
    end
    r.phase, r.fields, r.schedule = 'c', '', nil
    store(id, r)
    remove(PAYLOADS, id)
    if not read('ZSCORE', RUNNING, id) then
      add(RUNNING, int(now + MINUTE), id) -- without a payload, mend would not miss it
    end
    publish(CHANNEL, 'cancel ' .. int(r.token))
  else
    removeFromSets(id, r)
    delete(id, r)
  end
end

-- takeOut takes the ids out of the dead or the done set, and calls fn with each task
-- that has the phase. One that is damaged goes to the back instead, to block no others.
local function takeOut(key, phase, ids, fn)
  for i, text in ipairs(valuesOf(RECORDS, ids)) do
    local r = text and decode(text) or {}
    if r.phase == '!' then
      add(key, int(key == DONE and now + HOUR or now), ids[i])
    else
      remove(key, ids[i])
    end
    if r.phase == phase then
      fn(ids[i], r)
    end
  end
  flush()
end
