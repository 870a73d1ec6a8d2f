-- The shortcut of edit.lua for the usual call: puts of plain tasks that have no
-- record. It comes before all else, because defining a script's functions costs as
-- much as such a call does. edit.lua has the arguments.

-- putPayloads stores the ids and payloads in a range of ARGV, if Redis has room. As the
-- first write it finds that out, which saves the command that writing() would spend.
local function putPayloads(first, last)
  if room == nil and not failed(pcall('HSET', PAYLOADS, unpack(ARGV, first, last))) then
    room = true
    return true
  end
  return writing() and call('HSET', PAYLOADS, unpack(ARGV, first, last))
end

if SHORTCUTS and ARGV[ARG + 1] == 'plain' and version and tonumber(ARGV[ARG]) <= largest then
  local count, firstPair = tonumber(ARGV[ARG + 3]), ARG + 4
  local lastPair = firstPair + 2 * count - 1
  local ids = {unpack(ARGV, firstPair, firstPair + count - 1)} -- a table of the right size
  for i = 2, count do
    ids[i] = ARGV[firstPair + 2 * i - 2]
  end
  local records, new = call('HMGET', RECORDS, unpack(ids)), 0
  while records[new + 1] == false do
    new = new + 1
  end

  local function putNewTasks()
    local entries = {unpack(ARGV, firstPair, lastPair)} -- a table of the right size
    local soonest, when, spelled = math.huge, nil, nil
    for i = 1, count do
      if ARGV[lastPair + i] ~= when then
        when = ARGV[lastPair + i]
        local due = string.byte(when) == 43 and now + tonumber(string.sub(when, 2)) or tonumber(when)
        spelled = int(due)
        soonest = math.min(soonest, due)
      end
      entries[2 * i - 1], entries[2 * i] = spelled, ids[i]
    end
    local first = call('ZRANGE', WAITING, '0', '0', 'WITHSCORES')[2]

    if not putPayloads(firstPair, lastPair) then
      return status() .. string.rep('F', count)
    end
    call('ZADD', WAITING, unpack(entries))
    if not first or soonest < score(first) then
      wakeWorkers()
    end
    return status() .. string.rep('-', count)
  end

  if new == count then
    return once(putNewTasks)
  end
end
