-- The shortcut of step.lua for the usual call in format 1: the runs that have ended
-- have all succeeded, the tasks that are due are all new, and nothing else needs
-- seeing to. Like put.lua, it comes before all that it does not need.

-- readPlainStep returns the ids of the ended runs; the tasks to claim with their due
-- times; their payloads; and when to look again; or nil if this is not such a call.
local function readPlainStep(wanted)
  local firstLapse = call('ZRANGE', RUNNING, '0', '0', 'WITHSCORES')[2]
  local wake = firstLapse and score(firstLapse) or math.huge
  if keepDead > 0 then
    local firstDeath = call('ZRANGE', DEAD, '0', '0', 'WITHSCORES')[2]
    wake = math.min(wake, firstDeath and score(firstDeath) + keepDead or wake)
  end
  local found = call('ZRANGEBYSCORE', WAITING, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', ARGV[FIRST_LEASE + 1])
  local count = #found / 2
  if wake <= now or count > 0 and maxLateness > 0 and now - score(found[2]) > maxLateness then
    return nil
  end

  -- The ids of the ended runs, and then of those to claim.
  local ids = listWithRoom(ENDED + count)
  for i = 1, ENDED do
    ids[i] = ARGV[FIRST_ID + i - 1]
  end
  for i = 1, count do
    ids[ENDED + i] = found[2 * i - 1]
  end
  local records = #ids > 0 and call('HMGET', RECORDS, unpack(ids))
  for i = 1, ENDED do
    -- The ending of a success is the start of its record.
    if not records[i] or string.find(records[i], ARGV[FIRST_ENDING + i - 1], 1, true) ~= 1 then
      return nil
    end
  end
  local payloads = count > 0 and call('HMGET', PAYLOADS, unpack(ids, ENDED + 1)) or {}
  for i = 1, count do
    if records[ENDED + i] or not payloads[i] then
      return nil
    end
  end

  if count < wanted then
    local following = call('ZRANGE', WAITING, int(count), int(count), 'WITHSCORES')[2]
    return ids, found, payloads, math.min(wake, following and score(following) or wake)
  end
  return ids, found, payloads, now
end

-- shortcutWants is how many tasks to claim, or false if the call asks for anything special.
-- lane_drain.lua goes by it too.
local shortcutWants = SHORTCUTS and not paused and keepDone == 0 and mendCursor == '' and crowdLabel == '' and
  not recheckCursor and clock <= now + CLOCK_TOLERANCE and #ARGV == FIRST_LEASE + 1 and tonumber(ARGV[FIRST_LEASE + 1])
shortcutWants = shortcutWants and shortcutWants * largest <= CLAIM_BYTES and shortcutWants

if shortcutWants and version == '1' then
  local ids, found, payloads, wake = readPlainStep(shortcutWants)
  local told, isResent = ids and listWithRoom(3 * #payloads), false

  local function applyPlainStep()
    local count = #payloads
    if ENDED + count > 0 then
      writing()
    end
    if ENDED > 0 then
      call('HDEL', PAYLOADS, unpack(ids, 1, ENDED))
      call('HDEL', RECORDS, unpack(ids, 1, ENDED))
      call('ZREM', RUNNING, unpack(ids, 1, ENDED))
    end
    if count > 0 then
      local ends = now + tonumber(ARGV[FIRST_LEASE])
      local records, leases, leaseEnd = listWithRoom(2 * count), listWithRoom(2 * count), int(ends)
      for i = 1, count do
        local id = found[2 * i - 1]
        local record = firstRecord(base + i, found[2 * i])
        records[2 * i - 1], records[2 * i] = id, record
        leases[2 * i - 1], leases[2 * i] = leaseEnd, id
        told[3 * i - 2], told[3 * i - 1], told[3 * i] = id, record, payloads[i]
      end
      call('ZREMRANGEBYRANK', WAITING, '0', int(count - 1))
      writeAsTable('HSET', RECORDS, records, 2 * count)
      writeAsTable('ZADD', RUNNING, leases, 2 * count)
      call('HSET', META, 'token', int(base + count), 'clock', int(now))
      wake = math.min(wake, ends)
    elseif ENDED > 0 and now - clock > 1000000 then
      call('HSET', META, 'clock', int(now))
    end
    return status() .. string.rep('k', ENDED) .. format(' %d %d %d %d 0 0', base, count, now, wake == math.huge and 0 or wake)
  end

  local result = ids and once(applyPlainStep, function(_, isStored)
    isResent = isStored -- and so is for recall
    return told
  end)
  if result and not isResent then
    return result
  end
end
