-- Where each lane is listed, so that a claim looks only at those that can start a task.
--
-- KEYS  ready    sorted set: the lanes that can, by their turn
--       resting  sorted set: lanes, by when they can
--       oldest   sorted set: the lanes that are not paused, by their first due time
--       idle     sorted set: lanes, by when they can be forgotten if they have no tasks
--
-- A lane that is paused or waits for a run to end is neither ready nor resting, and so
-- costs nothing. lane_put.lua only adds: it may list a lane too early, or leave a ready
-- one resting too, and it leaves a due time out of oldest if the lane rests until just then.

-- These additions leave a lane where it is if that is the better place.
local JOIN_READY = {key = READY, flag = 'NX'}
local JOIN_OLDEST = {key = OLDEST, flag = 'LT'}

local soonestListed = NEVER

local function joinReady(name)
  lastTurn = lastTurn + 1
  add(JOIN_READY, int(lastTurn), name)
end

local function storeGate(name, stored, standing)
  if standing.text and standing.text ~= stored then
    add(LANES, name, standing.text)
  elseif stored and not standing.text then
    remove(LANES, name)
    remove(IDLE, name)
  end
end

-- relist moves a lane to where it belongs. With a turn, it has been served.
local function relist(name, standing, first, turn)
  local start = first > standing.opens and first or standing.opens
  remove(RESTING, name)
  if start > now then
    remove(READY, name)
  elseif turn then
    add(READY, int(turn), name)
  else
    joinReady(name)
  end
  if start > now and start < NEVER then
    add(RESTING, int(start), name)
  end
  if not turn and start < soonestListed then
    soonestListed = start
  end

  if first < NEVER and not standing.paused then
    add(OLDEST, int(first), name)
  else
    remove(OLDEST, name)
  end
  if standing.expires then
    add(IDLE, standing.expires, name)
  elseif not turn then
    remove(IDLE, name)
  end
end

-- wakeRested makes the lanes ready whose time in resting has come.
local function wakeRested()
  local found = read('ZRANGEBYSCORE', RESTING, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', int(BULK))
  for i = 1, #found, 2 do
    remove(RESTING, found[i])
    joinReady(found[i])
    add(JOIN_OLDEST, found[i + 1], found[i])
  end
  flush()
end

-- firstStart returns when a lane can next start a task, as far as is stored.
local function firstStart()
  return read('ZCARD', READY) > 0 and now or lowest(RESTING)
end

-- oldestDue returns the first due time in the lanes that are not paused.
function api.oldestDue()
  return min(lowest(OLDEST), lowest(RESTING))
end

local storedTurn = lastTurn

-- endListing comes after the lanes of a flush have been listed, and before that is written.
local function endListing()
  soonerStart = soonerStart or soonestListed < NEVER and max(soonestListed, now) < firstStart()
  soonestListed = NEVER
  if lastTurn ~= storedTurn then
    storedTurn = lastTurn
    add(META, 'turn', int(lastTurn))
  end
end
