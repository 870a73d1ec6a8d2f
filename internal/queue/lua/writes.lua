-- Writes are gathered, and flush makes one command of each kind, removals first.
-- Between two flushes a task may be changed only once.

local additions, removals = {}, {}
local takenFromWaiting = 0 -- so many of its first are to be removed
local soonest = NEVER      -- of the due times that are to be added to it

-- Workers sleep until the first task may start, or the first dead one expires.
-- These say that one of those times has come closer.
local soonerStart, firstDeath = false, false

local lanes -- what openLanes returns, in format 2

local function add(key, a, b)
  local list = additions[key]
  if list then
    local n = #list
    list[n + 1], list[n + 2] = a, b
  else
    additions[key] = {a, b}
  end
end

local function remove(key, member)
  local list = removals[key]
  if list then
    list[#list + 1] = member
  else
    removals[key] = {member}
  end
end

local function isHash(key)
  return key == META or key == PAYLOADS or key == RECORDS or key == STUCK or key == LANES or key == RUN_LANES
end

-- writeList makes a command. For ZADD, the target may be a table of a key and a flag.
local function writeList(command, target, list)
  local ARGUMENTS = 4000 -- that unpack can take on every server
  for first = 1, #list, ARGUMENTS do
    local last = min(first + ARGUMENTS - 1, #list)
    if target.flag then
      call(command, target.key, target.flag, unpack(list, first, last))
    else
      call(command, target, unpack(list, first, last))
    end
  end
end

local function writeGathered()
  for key, list in pairs(removals) do
    writeList(isHash(key) and 'HDEL' or 'ZREM', key, list)
  end
  for key, list in pairs(additions) do
    writeList(isHash(key) and 'HSET' or 'ZADD', key, list)
  end
  additions, removals = {}, {}
end

local function checkType(key)
  if not sound[key] then
    read(isHash(key) and 'HLEN' or 'ZCARD', key)
  end
end

local function flush()
  local lanesChanged = lanes and lanes.changed()
  if not (next(additions) or next(removals) or lanesChanged) then
    return
  end
  soonerStart = soonerStart or soonest < NEVER and soonest < lowest(WAITING)
  firstDeath = firstDeath or additions[DEAD] and lowest(DEAD) == NEVER
  if lanes then
    lanes.endListing()
  end
  for _, gathered in ipairs({removals, additions}) do
    for target in pairs(gathered) do
      checkType(target.key or target)
    end
  end
  if lanesChanged then
    for _, key in ipairs({ORDER, READY, RESTING, OLDEST, IDLE}) do
      checkType(key)
    end
  end

  writing()
  version = version or '1'
  if version ~= storedVersion then
    storedVersion = version
    add(META, 'format', version)
  end
  if now - clock > SECOND then
    clock = now
    add(META, 'clock', int(now))
  end
  if takenFromWaiting > 0 then
    call('ZREMRANGEBYRANK', WAITING, '0', int(takenFromWaiting - 1))
  end
  takenFromWaiting, soonest = 0, NEVER
  writeGathered()
  if lanesChanged then
    lanes.save()
    lanes.endListing()
    writeGathered()
  end
end
