-- The shortcut of edit.lua for the usual call with lanes: puts of different tasks that
-- have no record, with a lane as their only option. It returns nil for any other call.

local count, firstPair = tonumber(ARGV[ARG + 3]), ARG + 4
local lastPair = firstPair + 2 * count - 1
if #ARGV ~= lastPair + count then
  return nil
end

-- Due times with as many digits as now are spelled as orderMember in lanes.lua does.
local digits = #int(now)
local padding = ' ' .. string.rep('0', 18 - digits)

local ids, seen, names, firstDues, firstTexts = sized(count), {}, {}, {}, {}
local records, laned, order = sized(2 * count), sized(2 * count), sized(2 * count)
for i = 1, count do
  local id = ARGV[firstPair + 2 * i - 2]
  local plus, dueText, name = match(ARGV[lastPair + i], '^(%+?)(%d+),l=([^,]*)$')
  if plus == '+' then
    dueText = int(now + tonumber(dueText))
  end
  local due = name and #dueText == digits and tonumber(dueText)
  if not due or due >= 2 ^ 53 or seen[id] then
    return nil
  end
  if not firstDues[name] then
    names[#names + 1] = name
  end
  if due < (firstDues[name] or NEVER) then
    firstDues[name], firstTexts[name] = due, dueText
  end
  local second = 2 * i
  local first = second - 1
  ids[i], seen[id] = id, true
  records[first], records[second] = id, 'w 0 0 ' .. dueText .. ' 0,l=' .. name .. ' '
  laned[first], laned[second] = dueText, id
  order[first], order[second] = '0', name .. padding .. dueText .. id
end
local stored = call('HMGET', RECORDS, unpack(ids))
for i = 1, count do
  if stored[i] then
    return nil
  end
end

-- A task can only bring its lane forward, so this need not know those that it has.
local texts, ready, resting, oldest, soonest = {}, {}, {}, {}, NEVER
for i, text in ipairs(call('HMGET', LANES, unpack(names))) do
  local name, standing = names[i], standingAfter(text, 0, true)
  local due, dueText = firstDues[name], firstTexts[name]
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
