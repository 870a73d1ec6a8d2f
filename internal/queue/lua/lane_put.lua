-- The shortcut of edit.lua for the usual call with lanes: puts of different tasks that
-- have no record, with a lane as their only option. It returns nil for any other call.

local ids, _, areNew = readPuts()
if not areNew then
  return nil
end

-- It takes only due times that have as many digits as now, and are below 9e15. They compare
-- as text, are exact as scores, and with this padding are spelled as by orderMember.
local nowText = int(now)
local digits = #nowText
local MINUS = 45 -- the byte that starts a due time before 1970
local padding = ' ' .. string.rep('0', 18 - digits)

local names, firstDues = listWithRoom(PUTS), {}
local records, laned, order = listWithRoom(2 * PUTS), listWithRoom(2 * PUTS), listWithRoom(2 * PUTS)
local when, due, record, memberStart
for i = 1, PUTS do
  if ARGV[LAST_PAIR + i] ~= when then
    when = ARGV[LAST_PAIR + i]
    local comma = find(when, ',', 1, true)
    local name = sub(when, comma + 3)
    due = sub(when, 1, comma - 1)
    if string.byte(due) == PLUS then
      due = int(now + tonumber(sub(due, 2)))
    end
    if #due ~= digits or string.byte(due) == MINUS or digits >= 16 and due >= '9' then
      return nil
    end
    record, memberStart = 'w 0 0 ' .. due .. ' 0,l=' .. name .. ' ', name .. padding .. due
    if not firstDues[name] then
      names[#names + 1] = name
      firstDues[name] = due
    elseif due < firstDues[name] then
      firstDues[name] = due
    end
  end
  local id, second = ids[i], 2 * i
  local first = second - 1
  records[first], records[second] = id, record
  laned[first], laned[second] = due, id
  order[first], order[second] = '0', memberStart .. id
end

-- A task can only bring its lane forward. Of a gate this reads only whether tasks wait and
-- whether it is paused, so it lists a lane as if its limit and snooze let it start. A claim
-- puts that right. To keep those rare, a lane whose new task is due within a second stays
-- where it is if it has an earlier one.
local soonText = int(now + SECOND)
local texts, ready, resting, oldest, soonest = {}, {}, listWithRoom(2 * #names), {}, nil

local function list(name)
  local first = firstDues[name]
  if first <= nowText then
    ready[#ready + 1] = name
    append(oldest, first, name)
  else
    append(resting, first, name)
  end
  if not soonest or first < soonest then
    soonest = first
  end
end

-- isSound is for a gate that is to be rewritten. Only then are the functions for gates defined.
local readGate
local function isSound(text)
  readGate = readGate or openGates()
  return readGate and not readGate(text).damaged
end

local mayHaveEarlier = {}
for i, text in ipairs(call('HMGET', LANES, unpack(names))) do
  local name = names[i]
  local waits = text and find(text, ' 1 ', 1, true)
  if text and not waits and not isSound(text) then
    return nil
  elseif not waits then
    append(texts, name, text and string.gsub(text, '^(%d+) 0 ', '%1 1 ') or '0 1 ')
  end
  local isPaused = text and find(text, ',p=', 1, true)
  if not isPaused and waits and firstDues[name] < soonText then
    mayHaveEarlier[#mayHaveEarlier + 1] = name
  elseif not isPaused then
    list(name)
  end
end
for i, earliest in ipairs(#mayHaveEarlier > 0 and call('ZMSCORE', OLDEST, unpack(mayHaveEarlier)) or {}) do
  local name = mayHaveEarlier[i]
  if not earliest or score(earliest) > tonumber(firstDues[name]) then
    list(name)
  end
end

local turns, lastTurn = listWithRoom(2 * #ready), #ready > 0 and tonumber(call('HGET', META, 'turn') or now)
if lastTurn == nil then
  return nil
end
for i, name in ipairs(ready) do
  turns[2 * i - 1], turns[2 * i] = int(lastTurn + i), name
end

return once(function()
  local isSooner = soonest and call('ZCARD', READY) == 0 and max(tonumber(soonest), now) < lowest(RESTING)
  local othersWait = call('ZCARD', WAITING) > 0
  call('ZCARD', LANED) -- these must have the right type too
  call('ZCARD', ORDER)
  if #resting > 0 and not sound[RESTING] then
    call('ZCARD', RESTING)
  end
  if #oldest > 0 then
    call('ZCARD', OLDEST)
  end
  if not putPayloads() then
    return status() .. string.rep('F', PUTS)
  end

  if othersWait then
    call('ZREM', WAITING, unpack(ids))
  end
  call('HSET', RECORDS, unpack(records))
  call('ZADD', LANED, unpack(laned))
  call('ZADD', ORDER, unpack(order))
  if #texts > 0 then
    call('HSET', LANES, unpack(texts))
  end
  if #ready > 0 then
    call('ZADD', READY, 'NX', unpack(turns))
    call('ZADD', OLDEST, 'LT', unpack(oldest))
    call('HSET', META, 'turn', int(lastTurn + #ready))
  end
  if #resting > 0 then
    call('ZADD', RESTING, 'LT', unpack(resting))
  end
  if isSooner then
    wakeWorkers()
  end
  return status() .. string.rep('-', PUTS)
end)
