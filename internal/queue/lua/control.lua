-- Steers a whole queue or a lane, a bounded step at a time.
--
-- ARGV    a verb, then the arguments of its function below
-- Reply   the numbers that the function returns

local acts = {}

function acts.listed()
  if version then
    listed = '1'
    add(META, 'listed', listed)
  end
  return {}
end

function acts.pause()
  add(META, 'paused', '1')
  return {}
end

function acts.resume()
  if paused or lanes and max(lanes.whole.snoozedUntil, lanes.noLane.snoozedUntil) > now then
    remove(META, 'paused')
    remove(META, 'snooze')
    remove(META, 'plain_snooze')
    soonerStart = true
  end
  return {}
end

-- Sets the queue's limit and that of its lanes. "=" leaves one as it is.
function acts.limit(total, perLane)
  if not lanes and not match(total .. perLane, '%d') then
    return {}
  end
  upgrade()
  local changedTotal = total ~= '=' and lanes.setLimit('limit', total)
  local changedPerLane = perLane ~= '=' and lanes.setLimit('lane_limit', perLane)
  lanes.review()
  soonerStart = soonerStart or changedTotal or changedPerLane
  return {}
end

-- The next three return 1 if the lane is damaged.

function acts.limitLane(name, limit)
  if not lanes and limit == '' then
    return {0}
  end
  upgrade()
  return {lanes.setOwnLimit(name, limit).damaged and 1 or 0}
end

function acts.pauseLane(name)
  upgrade()
  local lane = lanes.changeGate(name)
  lane.paused, lane.fields = true, withField(lane.fields, 'p', '1')
  return {lane.damaged and 1 or 0}
end

function acts.resumeLane(name)
  if not lanes then
    return {0}
  end
  local lane = lanes.changeGate(name)
  lane.paused, lane.snoozedUntil = false, 0
  lane.fields = withField(withField(lane.fields, 'p', nil), 's', nil)
  return {lane.damaged and 1 or 0}
end

-- Snoozes a lane for so long, or for 0 ends its snooze. Returns 1 if it is damaged.
function acts.snoozeLane(name, length)
  upgrade()
  local lane = lanes.changeGate(name)
  if length == '0' then
    lane.snoozedUntil, lane.fields = 0, withField(lane.fields, 's', nil)
  else
    lanes.snooze(lane, tonumber(length))
  end
  return {lane.damaged and 1 or 0}
end

-- cancelIn cancels those of the tasks that are in the lane, and returns how many.
local function cancelIn(name, ids)
  local count = 0
  for _, id in ipairs(ids) do
    local text = read('HGET', RECORDS, id)
    local r = text and decode(text)
    if r and r.phase ~= '!' and laneOf(r) == name then
      cancel(id, r)
      count = count + 1
    end
  end
  return count
end

-- The verbs that work through tasks take how many to look at, and how many earlier
-- steps have left unchanged. They return how many there were, how many they looked
-- at, and how many they changed.

-- Cancels a lane's waiting tasks, but for those that cannot be read.
function acts.cancelWaiting(most, skipped, name)
  if not lanes then
    return {0, 0, 0}
  end
  local ids, skip = {}, tonumber(skipped)
  for i, member in ipairs(lanes.members(name, skip + min(tonumber(most), BULK))) do
    if i > skip then
      ids[i - skip] = select(2, lanes.splitMember(name, member))
    end
  end
  return {max(lanes.count(name) - skip, 0), #ids, cancelIn(name, ids)}
end

-- Cancels a lane's running tasks. Returns the next cursor, how many, and how many wait.
function acts.cancelRunning(cursor, name)
  local ids, seen = {}, {}
  cursor = scan('ZSCAN', RUNNING, cursor, BULK, function(id)
    ids[#ids + 1] = not seen[id] and id or nil
    seen[id] = true
  end)
  return {tonumber(cursor), cancelIn(name, ids), lanes and lanes.count(name) or 0}
end

local function eachLongestDead(most, fn)
  local dead, changed = read('ZCARD', DEAD), 0
  local ids = read('ZRANGE', DEAD, '0', int(min(tonumber(most), BULK) - 1))
  takeOut(DEAD, 'd', ids, function(id, r)
    fn(id, r)
    changed = changed + 1
  end)
  return {dead, #ids, changed}
end

function acts.reviveDead(most)
  return eachLongestDead(most, function(id, r)
    restart(id, r, now)
  end)
end

function acts.cancelDead(most)
  return eachLongestDead(most, delete)
end

-- Gives the tasks that format 1 parked their due times back.
function acts.freeParked(most)
  local parked, ids = read('ZCARD', PARKED), {}
  for i, member in ipairs(read('ZRANGE', PARKED, '0', int(min(tonumber(most), BULK) - 1))) do
    ids[i] = string.sub(member, 34)
    remove(PARKED, member)
  end
  for i, text in ipairs(valuesOf(RECORDS, ids)) do
    local r = text and decode(text)
    if r and r.phase == 'p' then
      requeue(ids[i], r, r.due)
    end
  end
  return {parked, #ids, #ids}
end

-- Deletes a task whose record cannot be read. Returns 1 if there was one.
function acts.deleteDamaged(id)
  local text = read('HGET', RECORDS, id)
  if not text or decode(text).phase ~= '!' then
    return {0}
  end
  for _, key in ipairs({RECORDS, PAYLOADS, WAITING, RUNNING, DEAD, DONE}) do
    remove(key, id)
  end
  removeRepeating(id)
  local place, lane = lanes and lanes.lanesOfRuns({id})[id], match(text, ',l=([^, ]*)')
  if place then
    lanes.release(place, id)
  end
  if lanes and lane then
    lanes.removeWaiting(lane, id)
  end
  remove(LANED, id) -- if the record does not tell its lane, the claim that comes to it does the rest
  return {1}
end

-- Marks a run as stuck. For one that is reserved, that ends when it begins.
function acts.stuck(id, token)
  countStuck(function(gone)
    remove(STUCK, gone)
  end)
  local text = read('HGET', RECORDS, id)
  local r = text and decode(text) or {}
  if r.token == tonumber(token) then
    add(STUCK, id, format('%d %d', r.token, r.attempt))
  end
  return {}
end

-- Deletes the queue if it has been empty for a day, with no pause or limit. Returns 1
-- if it is gone. Tokens that are ahead of the clock keep it, or they would fall.
function acts.removeIfUnused()
  if paused or max(clock, lastToken) > now - DAY or call('EXISTS', WAITING, RUNNING, DEAD, LANED) > 0 then
    return {0}
  elseif version and clock == 0 then
    add(META, 'clock', int(now)) -- nothing says since when, so the day begins now
    return {0}
  elseif read('HLEN', PAYLOADS) > read('ZCOUNT', DONE, '-inf', int(now - DAY)) then
    return {0}
  elseif lanes and (lanes.storedLimit or lanes.storedLaneLimit) then
    return {0}
  elseif read('HLEN', LANES) > read('ZCOUNT', IDLE, '-inf', int(now)) then
    return {0}
  end
  writing()
  call('UNLINK', unpack(KEYS, FIRST_KEY))
  version = nil
  return {1}
end

return changeOnce(function()
  local numbers = acts[ARGV[ARG]](unpack(ARGV, ARG + 1))
  flush()
  for i, n in ipairs(numbers) do
    numbers[i] = int(n)
  end
  return concat(numbers, ' ')
end)
