-- The shortcut of edit.lua for the usual puts of repeating tasks without a lane: of new
-- ones, and over ones that rest. It returns nil for any other call. The caller has just
-- read these records, and puts over none that is damaged.

local nowText = int(now)

-- areSimple reports whether the fields are only those that each put replaces.
local function areSimple(fields)
  return fields == '' or string.gsub(fields, ',[jct]=[^,]*', '') == ''
end

-- recordAfter returns the record that a put makes of the stored one, and its due time
-- unless that stays; or nil.
local function recordAfter(stored, when)
  local first, putAt, delay, ends, rule, fields = match(when, '^0,r=(%d+):%d+:(%d+):(%d+):(%d+):0:0:0:([^,]*)(.*)$')
  if not areSimple(fields) or ends ~= '0' and tonumber(first) > tonumber(ends) then
    return nil
  end
  local due = delay == '0' and #first == 16 and first or int(tonumber(first) + tonumber(delay))
  if not stored then
    return 'w 0 0 ' .. due .. ' ' .. when .. ' ', due
  end

  local head, slot, written, oldDelay, oldEnds, past, oldRule, oldFields =
    match(stored, '^(w 0 0 %d+ 0,r=(%d+):%d+:(%d+):(%d+):(%d+):(%d+:%d+:%d+:)([^, ]*))([^ ]*) $')
  if not head or not areSimple(oldFields) then
    return nil
  elseif rule == oldRule then
    return delay == oldDelay and ends == oldEnds and head .. fields .. ' ' or nil
  elseif tonumber(slot) <= tonumber(putAt) or tonumber(written) > now then
    return nil
  end
  return 'w 0 0 ' .. due .. ' 0,r=' .. first .. ':' .. first .. ':' .. nowText .. ':' .. delay .. ':' .. ends .. ':' ..
    past .. rule .. fields .. ' ', due
end

local ids, storedRecords = readPuts()
local records, waiting, members, soonest = listWithRoom(2 * PUTS), listWithRoom(2 * PUTS), {}, NEVER
for i, stored in ipairs(storedRecords) do
  local id = ids[i]
  local record, due = recordAfter(stored, ARGV[LAST_PAIR + i])
  if not record then
    return nil
  end
  records[2 * i - 1], records[2 * i] = id, record
  if due then
    append(waiting, due, id)
    soonest = min(soonest, tonumber(due))
  end
  if not stored then
    append(members, '0', '1' .. id)
  end
end

return once(function()
  local firstDue = lowest(WAITING)
  call('ZCARD', REPEATING) -- it must have the right type too
  if not putPayloads() then
    return status() .. string.rep('F', PUTS)
  end
  call('HSET', RECORDS, unpack(records))
  if #waiting > 0 then
    call('ZADD', WAITING, unpack(waiting))
  end
  if #members > 0 then
    call('ZADD', REPEATING, unpack(members))
  end
  if now - clock > SECOND then
    call('HSET', META, 'clock', nowText)
  end
  if soonest < firstDue then
    wakeWorkers()
  end
  return status() .. string.rep('-', PUTS)
end)
