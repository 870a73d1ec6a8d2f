-- Claims tasks: picks those that may start, admits each, and grants the leases.

-- pickInFormat1 is lanes.pick for a queue in format 1. The due times stay as Redis gave them.
local function pickInFormat1(wanted)
  local found = read('ZRANGEBYSCORE', WAITING, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', int(wanted))
  local ids, dues = listWithRoom(#found / 2), listWithRoom(#found / 2)
  for i = 1, #found / 2 do
    ids[i], dues[i] = found[2 * i - 1], found[2 * i]
  end
  return ids, dues
end

-- admitNew is the shortcut of admit for a new task that is in time. It returns nil
-- for any other.
local function admitNew(text, due, token)
  if maxLateness > 0 and now - score(due) > maxLateness then
    return nil
  elseif text then
    local stored, rest = match(text, '^w 0 0 (%d+)( 0,l=[^, ]* )$')
    return stored and #stored <= 18 and format('r %d 1 ', token) .. stored .. rest
  end
  return firstRecord(token, due)
end

-- admit judges a task that was picked, and returns its record as a running task, and
-- whether the claim is no start. If it returns nil, the task is dead or has been set aside.
local function admit(id, text, due, payload, token, lane)
  local r = text and decode(text) or newRecord()
  local inLane = lane and lane ~= lanes.noLane
  if r.phase == 'p' then
    remove(PARKED, parkedMember(id, r))
  elseif r.phase ~= 'w' then
    if inLane then
      lanes.putBack(lane, id, now + HOUR)
    else
      addWaiting(id, now + HOUR)
    end
    add(META, 'damaged', id)
    addToReply(id, '!', '')
    return nil
  elseif not (inLane and text) then
    r.due = due
  end
  r.fields = withField(r.fields, 'w', nil)

  if not payload then
    markDeadAndTell(id, r, 'its payload is missing from Redis')
    return nil
  elseif maxLateness > 0 and r.token == 0 and now - due > maxLateness and not r.schedule then
    markDeadAndTell(id, r, 'it was later than MaxLateness allows')
    return nil
  end
  local isNoStart = r.schedule and schedules().admit(r)
  if r.reason == LAPSED and r.attempt + 1 == maxAttempts and not isNoStart then
    r.reason = RESERVED
  else
    r.attempt = r.attempt + 1
  end
  r.phase, r.token = 'r', token
  return encode(r), isNoStart
end

-- claim returns how many tasks it claimed, and when the first of their leases ends.
local function claim(wanted)
  local ids, dues, from = (lanes and lanes.pick or pickInFormat1)(wanted)
  if #ids == 0 then
    flush()
    return 0, NEVER
  end
  local count = fitting(ids, CLAIM_BYTES)
  local stored = read('HMGET', RECORDS, unpack(ids, 1, count))
  local payloads = read('HMGET', PAYLOADS, unpack(ids, 1, count))

  local records, leases, claimed, starts = listWithRoom(2 * count), listWithRoom(2 * count), 0, 0
  local leaseArg, leftOfLease, leaseEnd, firstEnd = FIRST_LEASE, 0, nil, NEVER
  for i = 1, count do
    local id, payload, lane, token = ids[i], payloads[i], from and from[i], base + claimed + 1
    if lane then
      lanes.take(lane, id)
    end
    local text, isNoStart = SHORTCUTS and payload and admitNew(stored[i], dues[i], token), false
    if not text then
      text, isNoStart = admit(id, stored[i], score(dues[i]), payload, token, lane)
    end
    if text then
      if leftOfLease == 0 then
        local ends = now + tonumber(ARGV[leaseArg])
        leaseEnd = int(ends)
        firstEnd = min(firstEnd, ends)
        leftOfLease = tonumber(ARGV[leaseArg + 1])
        leaseArg = leaseArg + 2
      end
      if lane and not isNoStart then
        lanes.start(lane, id)
        starts = starts + 1
      end
      claimed = claimed + 1
      leftOfLease = leftOfLease - 1
      records[2 * claimed - 1], records[2 * claimed] = id, text
      leases[2 * claimed - 1], leases[2 * claimed] = leaseEnd, id
      addToReply(id, text, payload)
    end
  end

  if lanes then
    lanes.endTurns(starts)
  else
    takenFromWaiting = count
  end
  add(META, 'token', int(base + claimed))
  flush()
  if claimed > 0 then
    writeAsTable('HSET', RECORDS, records, 2 * claimed)
    writeAsTable('ZADD', RUNNING, leases, 2 * claimed)
  end
  return claimed, firstEnd
end
