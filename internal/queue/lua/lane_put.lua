-- The shortcut of edit.lua for the usual call with lanes: puts of different tasks that
-- have no record, with a lane as their only option. It returns nil for any other call.

local count, firstPair = tonumber(ARGV[ARG + 3]), ARG + 4
local lastPair = firstPair + 2 * count - 1
if #ARGV ~= lastPair + count then
  return nil
end

local ids, names, seen = sized(count), sized(count), {}
local records, laned, order = sized(2 * count), sized(2 * count), sized(2 * count)
for i = 1, count do
  local id, when = ARGV[firstPair + 2 * i - 2], ARGV[lastPair + i]
  local plus, due, name = match(when, '^(%+?)(%d+),l=([^,]*)$')
  if plus == '+' then
    due = int(now + tonumber(due))
  end
  if not name or #due ~= 16 or seen[id] then
    return nil
  end
  local second = 2 * i
  local first = second - 1
  ids[i], names[i], seen[id] = id, name, true
  records[first], records[second] = id, 'w 0 0 ' .. due .. ' 0,l=' .. name .. ' '
  laned[first], laned[second] = due, id
  order[first], order[second] = '0', name .. ' 00' .. due .. id
end
local stored = call('HMGET', RECORDS, unpack(ids))
for i = 1, count do
  if stored[i] then
    return nil
  end
end

-- A task can only bring its lane forward, so this does without the lane's first.
local texts, ready, resting, oldest, soonest = {}, {}, {}, {}, NEVER
for i, text in ipairs(call('HMGET', LANES, unpack(names))) do
  local name, dueText, standing = names[i], laned[2 * i - 1], standingAfter(text, 0, true)
  local due = tonumber(dueText, 10)
  local start = due > standing.opens and due or standing.opens
  if standing.text ~= text then
    append(texts, name, standing.text)
  end
  if start <= now then
    lastTurn = lastTurn + 1
    append(ready, int(lastTurn), name)
  elseif start < NEVER then
    append(resting, start == due and dueText or int(start), name)
  end
  if (start <= now or start > due) and not standing.paused then
    append(oldest, dueText, name)
  end
  if start < soonest then
    soonest = start
  end
end

return once(function()
  local noneReady, firstRested, plainWait = call('ZCARD', READY) == 0, lowest(RESTING), call('ZCARD', WAITING) > 0
  call('ZCARD', LANED) -- these must have the right type too
  call('ZCARD', ORDER)
  if #oldest > 0 then
    call('ZCARD', OLDEST)
  end
  if not putPayloads(firstPair, lastPair) then
    return status() .. string.rep('F', count)
  end

  if plainWait then
    call('ZREM', WAITING, unpack(ids))
  end
  call('HSET', RECORDS, unpack(records))
  call('ZADD', LANED, unpack(laned))
  call('ZADD', ORDER, unpack(order))
  if #texts > 0 then
    call('HSET', LANES, unpack(texts))
  end
  if #ready > 0 and call('ZADD', READY, 'NX', unpack(ready)) > 0 then
    call('HSET', META, 'turn', int(lastTurn))
  end
  if #resting > 0 then
    call('ZADD', RESTING, 'LT', unpack(resting))
  end
  if #oldest > 0 then
    call('ZADD', OLDEST, 'LT', unpack(oldest))
  end
  if noneReady and max(soonest, now) < firstRested then
    wakeWorkers()
  end
  return status() .. string.rep('-', count)
end)
