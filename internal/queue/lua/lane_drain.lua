-- The shortcut of step.lua for the usual call with lanes: the runs that have ended have
-- all succeeded, the lanes give new tasks in equal shares, and nothing else needs seeing
-- to. It returns nil for any other call.

local wanted = shortcutWants
if reviewCursor or whole.limit ~= NO_LIMIT or whole.snoozedUntil > now then
  return nil
end
local firstRested = lowest(RESTING)
local knownStart = min(firstRested, max(lowest(WAITING), noLane.snoozedUntil))
if knownStart <= now then
  return nil
end
local firstDone = lowest(DONE)
local wake = min(knownStart, lowest(RUNNING), firstDone + SECOND, keepDead > 0 and lowest(DEAD) + keepDead or NEVER)
if min(wake, firstDone, lowest(IDLE) + SECOND) <= now then
  return nil
end

local endedIDs, seen = {unpack(ARGV, FIRST_ID, FIRST_ENDING - 1)}, {}
for i, record in ipairs(valuesOf(RECORDS, endedIDs)) do
  if not record or seen[endedIDs[i]] or find(record, ARGV[FIRST_ENDING + i - 1], 1, true) ~= 1 then
    return nil
  end
  seen[endedIDs[i]] = true
end

local freed, ends = listWithRoom(ENDED), {}
for _, name in ipairs(valuesOf(RUN_LANES, endedIDs)) do
  if not name then
    return nil
  elseif not ends[name] then
    freed[#freed + 1] = name
  end
  ends[name] = (ends[name] or 0) + 1
end

-- The lanes to serve are the ready ones, and then those that waited for a run to end.
local names = call('ZRANGE', READY, '0', int(wanted - 1))
local readyCount = #names
local gateTexts, forgotten, textAfterEnds, isUnlisted = listWithRoom(2 * (readyCount + #freed)), {}, {}, {}

local function storeGate(name, text)
  if text then
    append(gateTexts, name, text)
  else
    forgotten[#forgotten + 1] = name
  end
end

for i, stored in ipairs(valuesOf(LANES, freed)) do
  if not stored then
    return nil
  end
  local name = freed[i]
  local standing = standingAfterEnds(stored, ends[name])
  if not (standing and standing.text) then
    isUnlisted[name] = true
  end
  if standing then
    storeGate(name, standing.text)
  else
    standing = standingAfter(stored, -ends[name], true)
    names[#names + 1] = name
  end
  textAfterEnds[name] = standing.text
end
local laneCount = #names
if laneCount + ENDED == 0 then
  return nil
end

-- Each lane's share is read, and one more, by which it will be listed.
local share = math.ceil(wanted / max(laneCount, 1))
local shareAndOne = int(share + 1)
local texts, allowed, firsts = valuesOf(LANES, names), listWithRoom(laneCount), listWithRoom(laneCount)
for i, name in ipairs(names) do
  if i <= readyCount and isUnlisted[name] then
    return nil
  end
  texts[i] = textAfterEnds[name] or texts[i]
  allowed[i] = standingAfter(texts[i], 0, true).allowed
  local most = allowed[i] < share and int(allowed[i] + 1) or shareAndOne
  firsts[i] = call('ZRANGEBYLEX', ORDER, '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', '0', most)
end

-- Due times are compared as orderMember in lanes.lua spells them. One with other digits
-- than now will not match its record.
local nowPadded, digits = format('%018d', now), #int(now)
local tooLatePadded = maxLateness > 0 and format('%018d', max(now - maxLateness, 0))
local ids, members, dues, laneOfTask = listWithRoom(wanted), listWithRoom(wanted), listWithRoom(wanted), listWithRoom(wanted)
local taken, lastTaken, count = listWithRoom(laneCount), listWithRoom(laneCount), 0
for round = 1, share do
  for i, name in ipairs(names) do
    local member = count < wanted and round <= allowed[i] and firsts[i][round]
    local due = member and sub(member, #name + 2, #name + 19)
    if due and due <= nowPadded then
      count = count + 1
      ids[count], members[count], dues[count], laneOfTask[count] = sub(member, #name + 20), member, due, name
      taken[i], lastTaken[i] = round, count
    end
  end
end

local firstTurn = lastTurn + laneCount - readyCount -- of the lanes that are served
local ready, oldest = listWithRoom(2 * laneCount), listWithRoom(2 * laneCount)
local unready, resting, notOldest, idle, soonest = {}, {}, {}, {}, NEVER
for i, name in ipairs(names) do
  local starts = taken[i] or 0
  if starts == 0 and i <= readyCount then
    return nil -- it was wrongly listed
  end
  local following = firsts[i][starts + 1]
  local first = following and sub(following, #name + 2, #name + 19)
  local standing = standingAfter(texts[i], starts, first ~= nil)
  local start = not first and NEVER or first <= nowPadded and standing.opens or max(tonumber(first, 10), standing.opens)
  storeGate(name, standing.text)
  if first and not standing.paused then
    append(oldest, first, name)
  else
    notOldest[#notOldest + 1] = name
  end
  if start <= now then
    append(ready, int(starts > 0 and firstTurn + lastTaken[i] or lastTurn + i - readyCount), name)
  elseif i <= readyCount then
    unready[#unready + 1] = name
  end
  if start > now and start < NEVER then
    append(resting, int(start), name)
  elseif standing.expires then
    append(idle, standing.expires, name)
  end
  if start < soonest then
    soonest = start
  end
end
if count < wanted and soonest <= now then
  return nil -- a lane has more than its share to give
end

local leaseEnd = now + tonumber(ARGV[FIRST_LEASE])
local payloads, leaseEndText = valuesOf(PAYLOADS, ids), int(leaseEnd)
local records, leases, runLanes, told = listWithRoom(2 * count), listWithRoom(2 * count), listWithRoom(2 * count), listWithRoom(3 * count)
for i, stored in ipairs(valuesOf(RECORDS, ids)) do
  local id, name = ids[i], laneOfTask[i]
  local rest = sub(dues[i], -digits) .. ' 0,l=' .. name .. ' '
  if stored ~= 'w 0 0 ' .. rest or not payloads[i] or tooLatePadded and dues[i] < tooLatePadded then
    return nil
  end
  local record, second = format('r %d 1 ', base + i) .. rest, 2 * i
  local first = second - 1
  records[first], records[second] = id, record
  leases[first], leases[second] = leaseEndText, id
  runLanes[first], runLanes[second] = id, name
  told[3 * i - 2], told[3 * i - 1], told[3 * i] = id, record, payloads[i]
end
wake = count == wanted and now or min(wake, soonest, count > 0 and leaseEnd or NEVER)

local function write(command, key, list)
  if #list > 0 then
    call(command, key, unpack(list))
  end
end

local isResent = false
local result = once(function()
  call('ZCARD', LANED) -- these must have the right type too
  call('ZCARD', OLDEST)
  if ENDED == 0 then
    call('HLEN', RUN_LANES)
  end
  writing()
  write('HDEL', PAYLOADS, endedIDs)
  write('HDEL', RECORDS, endedIDs)
  write('HDEL', RUN_LANES, endedIDs)
  write('ZREM', RUNNING, endedIDs)

  write('ZREM', LANED, ids)
  write('ZREM', ORDER, members)
  if count > 0 then
    writeAsTable('HSET', RECORDS, records, 2 * count)
    writeAsTable('ZADD', RUNNING, leases, 2 * count)
    writeAsTable('HSET', RUN_LANES, runLanes, 2 * count)
  end

  write('HSET', LANES, gateTexts)
  write('HDEL', LANES, forgotten)
  write('ZREM', IDLE, forgotten)
  write('ZREM', READY, unready)
  write('ZADD', READY, ready)
  write('ZREM', RESTING, firstRested < NEVER and unready or {})
  write('ZADD', RESTING, resting)
  write('ZREM', OLDEST, notOldest)
  write('ZADD', OLDEST, oldest)
  write('ZADD', IDLE, idle)
  call('HSET', META, 'token', int(base + count), 'clock', int(now), 'turn', int(firstTurn + count))
  if readyCount == 0 and soonest < knownStart then
    wakeWorkers()
  end
  return status() .. string.rep('k', ENDED) .. format(' %d %d %d %d 0 0', base, count, now, wake == NEVER and 0 or wake)
end, function(_, isStored)
  isResent = isStored -- and so is for recall
  return told
end)
return not isResent and result
