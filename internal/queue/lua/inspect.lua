-- Reads what an operator asks of a queue, in time that does not grow with its size.
--
-- ARGV    a verb, then the arguments of its function below
-- Extra   the strings that the function returns

local verbs = {}

local function laneNamed(name)
  return lanes.read(name, read('HGET', LANES, name))
end

local function spellLimit(limit)
  return format('%d %d %d', limit.running, limit.starts, limit.per)
end

local function spellHold(gate)
  local reason, ends = lanes.holdOf(gate)
  return format('%s %d ', reason, ends) .. spellLimit(gate.limit)
end

-- Returns the id that was last set aside as unreadable. In format 2 there follow the
-- number of lanes, their limit, and the holds of the queue, of the tasks without a
-- lane, and of each lane that is named.
function verbs.holds(...)
  local setAside = call('HGET', META, 'damaged') or ''
  if not lanes then
    return {setAside}
  end
  local found = {setAside, int(read('HLEN', LANES)), spellLimit(lanes.laneLimit), spellHold(lanes.whole), spellHold(lanes.noLane)}
  for _, name in ipairs({...}) do
    found[#found + 1] = spellHold(laneNamed(name))
  end
  return found
end

-- Returns the runs that are stuck, and some of those that have lapsed, each as its id,
-- its lane and which it is.
function verbs.troubles()
  local found, ended = {}, {}
  local function note(id, trouble)
    local fields = decode(read('HGET', RECORDS, id) or '').fields or ''
    local n = #found
    found[n + 1], found[n + 2], found[n + 3] = id, field(fields, 'l') or '', trouble
  end
  countStuck(function(id)
    ended[id] = true
  end)
  for _, id in ipairs(read('HKEYS', STUCK)) do
    if not ended[id] then
      note(id, 'stuck')
    end
  end
  for _, id in ipairs(read('ZRANGEBYSCORE', RUNNING, '-inf', int(now - MINUTE), 'LIMIT', '0', '1000')) do
    note(id, 'lapsed')
  end
  return found
end

-- sampleLanes calls fn with some lanes, of which it may repeat some. The order set
-- has each lane's waiting tasks side by side, so probes at even distances meet every
-- lane that is at least that long. It returns the distance.
local function sampleLanes(probes, fn)
  local OTHERS = 50 -- of those that have waited longest, that run, and of the rest
  local waiting = read('ZCARD', ORDER)
  local distance = max(math.ceil(waiting / probes), 1)
  for rank = 0, waiting - 1, distance do
    fn(match(read('ZRANGE', ORDER, int(rank), int(rank))[1], '^[^ ]*'))
  end
  for _, name in ipairs(read('ZRANGE', OLDEST, '0', int(OTHERS - 1))) do
    fn(name)
  end
  scan('HSCAN', RUN_LANES, '0', OTHERS, function(_, name)
    fn(name)
  end)
  scan('HSCAN', LANES, '0', OTHERS, fn)
  return distance
end

-- Returns from how many waiting tasks a lane is sure to be among those that follow,
-- each as its name and how many of its tasks wait or run.
function verbs.busiest(most)
  local found, seen = {'0'}, {}
  local function consider(name)
    local lane = not seen[name] and laneNamed(name)
    seen[name] = true
    if lane and (lane.damaged or lanes.exists(lane)) then
      found[#found + 1] = name
      found[#found + 1] = int(lanes.count(name) + lane.running)
    end
  end
  if lanes and read('HLEN', LANES) > tonumber(most) then
    found[1] = int(sampleLanes(tonumber(most), consider))
  elseif lanes then
    for _, name in ipairs(read('HKEYS', LANES)) do
      consider(name)
    end
  end
  return found
end

-- Returns so many of the ids that wait in a lane, from an offset.
function verbs.lanePage(name, offset, count)
  local ids = {}
  local left = lanes and min(lanes.count(name) - tonumber(offset), tonumber(count)) or 0
  if left > 0 then
    local first = read('ZLEXCOUNT', ORDER, '-', '(' .. name .. ' ') + tonumber(offset)
    for i, member in ipairs(read('ZRANGE', ORDER, int(first), int(first + left - 1))) do
      ids[i] = select(2, lanes.splitMember(name, member))
    end
  end
  return ids
end

-- Returns how many tasks of a lane, or for "" of those without one, are due before a time.
function verbs.ahead(name, due)
  if name == '' then
    return {int(read('ZCOUNT', WAITING, '-inf', '(' .. due))}
  end
  return {int(lanes and lanes.count(name, tonumber(due) - 1) or 0)}
end

-- Returns the time that each id has in the dead or the done set, or 0.
function verbs.times(set, ...)
  local times = read('ZMSCORE', set == 'dead' and DEAD or DONE, ...)
  for i = 1, select('#', ...) do
    times[i] = int(times[i] and score(times[i]) or 0)
  end
  return times
end

return answer((version or '1') .. '.', verbs[ARGV[ARG]](unpack(ARGV, ARG + 1)))
