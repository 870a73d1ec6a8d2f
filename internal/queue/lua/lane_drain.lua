-- The shortcut of step.lua for the usual call with many lanes: the runs that have ended
-- have all succeeded, each lane that is served gives one new task, and nothing else
-- needs seeing to. It returns nil for any other call.

local wanted = tonumber(ARGV[FIRST_LEASE + 1])
if reviewCursor or whole.limit ~= NO_LIMIT or whole.snoozedUntil > now then
  return nil
end
local names = call('ZRANGE', READY, '0', int(wanted - 1))
if #names < wanted then
  return nil
end
local firstRested, firstExpiry = lowest(RESTING), keepDead > 0 and lowest(DEAD) + keepDead or NEVER
if min(firstRested, firstExpiry, lowest(RUNNING), lowest(WAITING), lowest(DONE), lowest(IDLE) + SECOND) <= now then
  return nil
end

local endedIDs, seen = {unpack(ARGV, FIRST_ID, FIRST_ENDING - 1)}, {}
for i, record in ipairs(valuesOf(RECORDS, endedIDs)) do
  if not record or seen[endedIDs[i]] or find(record, ARGV[FIRST_ENDING + i - 1], 1, true) ~= 1 then
    return nil
  end
  seen[endedIDs[i]] = true
end

-- The ended runs free their places. No lane may be waiting for one.
local freed, texts, forgotten, latest = valuesOf(PLACES, endedIDs), {}, {}, {}
for i = 1, ENDED do
  if not freed[i] then
    return nil
  end
end
for i, stored in ipairs(valuesOf(LANES, freed)) do
  local name = freed[i]
  local text = latest[name] or stored
  local standing = text and standingAfterEnds(text, 1)
  if not standing then
    return nil
  elseif standing.text then
    append(texts, name, standing.text)
  else
    forgotten[#forgotten + 1] = name
  end
  latest[name] = standing.text
end

-- Each lane gives its first task, and is listed by its second. orderMember in lanes.lua
-- spells them; a due time with other digits than now will not match its record.
local digits = #int(now)
local ids, members, dues = sized(wanted), sized(wanted), sized(wanted)
local ready, unready, resting, oldest, emptied, idle = {}, {}, {}, {}, {}, {}
for i, stored in ipairs(call('HMGET', LANES, unpack(names))) do
  local name = names[i]
  local text, dueAt, idAt = latest[name] or stored, #name + 2, #name + 20
  local two = call('ZRANGEBYLEX', ORDER, '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', '0', '2')
  local member, following = two[1], two[2]
  if not member or standingAfter(text, 0, true).allowed == 0 then
    return nil
  end
  members[i], ids[i], dues[i] = member, sub(member, idAt), sub(member, idAt - digits, idAt - 1)

  local standing, start = standingAfter(text, 1, following ~= nil), NEVER
  append(texts, name, standing.text)
  if following then
    local first = sub(following, dueAt, idAt - 1)
    start = max(tonumber(first, 10), standing.opens)
    append(oldest, first, name)
  else
    emptied[#emptied + 1] = name
  end
  if start <= now then
    append(ready, int(lastTurn + i), name)
  else
    unready[#unready + 1] = name
  end
  if start > now and start < NEVER then
    append(resting, int(start), name)
  elseif standing.expires then
    append(idle, standing.expires, name)
  end
end

local payloads, leaseEnd = call('HMGET', PAYLOADS, unpack(ids)), int(now + tonumber(ARGV[FIRST_LEASE]))
local records, leases, places, told = sized(2 * wanted), sized(2 * wanted), sized(2 * wanted), sized(3 * wanted)
for i, stored in ipairs(call('HMGET', RECORDS, unpack(ids))) do
  local id, name, late = ids[i], names[i], now - tonumber(dues[i], 10)
  local rest = dues[i] .. ' 0,l=' .. name .. ' '
  if stored ~= 'w 0 0 ' .. rest or not payloads[i] or late < 0 or maxLateness > 0 and late > maxLateness then
    return nil
  end
  local record, second = format('r %d 1 ', base + i) .. rest, 2 * i
  local first = second - 1
  records[first], records[second] = id, record
  leases[first], leases[second] = leaseEnd, id
  places[first], places[second] = id, name
  told[3 * i - 2], told[3 * i - 1], told[3 * i] = id, record, payloads[i]
end

local function write(command, key, list)
  if #list > 0 then
    call(command, key, unpack(list))
  end
end

local isResent = false
local result = once(function()
  call('ZCARD', LANED) -- these must have the right type too
  call('ZCARD', OLDEST)
  call('HLEN', PLACES)
  writing()
  write('HDEL', PAYLOADS, endedIDs)
  write('HDEL', RECORDS, endedIDs)
  write('HDEL', PLACES, endedIDs)
  write('ZREM', RUNNING, endedIDs)

  write('ZREM', LANED, ids)
  write('ZREM', ORDER, members)
  write('HSET', PLACES, places)
  grant(records, leases, 2 * wanted)

  write('HSET', LANES, texts)
  write('HDEL', LANES, forgotten)
  write('ZREM', IDLE, forgotten)
  write('ZREM', READY, unready)
  write('ZADD', READY, ready)
  write('ZREM', RESTING, firstRested < NEVER and unready or {})
  write('ZADD', RESTING, resting)
  write('ZREM', OLDEST, emptied)
  write('ZADD', OLDEST, oldest)
  write('ZADD', IDLE, idle)
  call('HSET', META, 'token', int(base + wanted), 'clock', int(now), 'turn', int(lastTurn + wanted))
  return status() .. string.rep('k', ENDED) .. format(' %d %d %d %d 0 0', base, wanted, now, now)
end, function(_, isStored)
  isResent = isStored -- and so is for recall
  return told
end)
return not isResent and result
