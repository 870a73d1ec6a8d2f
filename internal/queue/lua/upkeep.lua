-- What a claim sees to first: lapsed leases, a wrong clock, and lost entries.

-- reap takes back the tasks whose leases have lapsed. They go behind those that are
-- due, though by no more than an hour, in case it is the clock that has leapt.
local function reap()
  local lapsed = read('ZRANGEBYSCORE', RUNNING, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', BULK)
  local ids, lastDue = {}, -NEVER
  for i = 1, #lapsed / 2 do
    ids[i] = lapsed[2 * i - 1]
  end
  for _, key in ipairs({WAITING, lanes and LANED}) do
    local due = read('ZREVRANGEBYSCORE', key, int(now), '-inf', 'WITHSCORES', 'LIMIT', '0', '1')[2]
    lastDue = max(lastDue, due and score(due) or -NEVER)
  end

  local runLanes = lanes and #ids > 0 and lanes.lanesOfRuns(ids) or {}
  for i, text in ipairs(valuesOf(RECORDS, ids)) do
    local id, r, ended = ids[i], text and decode(text), score(lapsed[2 * i])
    remove(RUNNING, id)
    if runLanes[id] then
      lanes.release(runLanes[id], id)
    end
    if not r or r.phase == '!' then
      addWaiting(id, now, r and runLanes[id])
    elseif r.phase == 'r' and maxAttempts > 0 and r.attempt >= maxAttempts and not r.schedule then
      markDeadAndTell(id, r, LAPSED)
    elseif r.phase == 'r' then
      r.reason = LAPSED
      requeue(id, r, max(ended, min(lastDue + 1, ended + HOUR, now)))
    elseif held(r) then
      supersede(id, r, ended)
    end
  end
  flush()
end

-- correctClock is for a queue that was last written at a time that is still to come.
-- Leases, limits and snoozes then count from now. It returns how far ahead that was.
local function correctClock()
  local ahead, shortest = clock - now, tonumber(leaseTTL)
  local leases = read('ZRANGEBYSCORE', RUNNING, '(' .. int(now + shortest), '+inf', 'WITHSCORES')
  for i = 1, #leases, 2 do
    add(RUNNING, int(now + max(score(leases[i + 1]) - clock, shortest)), leases[i])
  end
  if lanes then
    lanes.countFromNow()
    recheckCursor = ''
  end
  clock = now
  add(META, 'clock', int(now))
  flush()
  return ahead
end

-- mend gives tasks back their entries in the sorted sets, if some have been lost. It
-- looks at the records a part at a time, and returns the next cursor. How many
-- payloads that leaves without an entry is kept as `unplaced`, to look no more for those.
local function mend(cursor)
  local function unplaced()
    local count = read('HLEN', PAYLOADS)
    for _, key in ipairs(lanes and {WAITING, RUNNING, DEAD, LANED, DONE} or {WAITING, RUNNING, DEAD}) do
      count = count - read('ZCARD', key)
    end
    count = count + (lanes and max(read('ZCARD', LANED) - read('ZCARD', ORDER), 0) or 0)
    local stranded = lanes and read('HLEN', RUN_LANES) - read('ZCARD', RUNNING) or 0 -- a cancelled run has no payload
    return int(max(count, stranded, 0))
  end

  local function isWaiting(id, lane)
    if lane then
      return lanes.isWaiting(lane, id)
    end
    return read('ZSCORE', WAITING, id)
  end

  local function restore(id, text)
    local r = decode(text)
    if held(r) and not read('ZSCORE', RUNNING, id) then
      add(RUNNING, int(now + tonumber(leaseTTL)), id) -- its holder may be alive
    elseif r.phase == 'd' and not read('ZSCORE', DEAD, id) then
      add(DEAD, int(now), id)
    elseif (r.phase == 'w' or r.phase == 'p') and not isWaiting(id, laneOf(r)) then
      addToSets(id, r)
    end
  end

  if cursor == '0' and lanes then
    lanes.checkListing()
  end
  if cursor == '0' and (read('HLEN', RECORDS) == 0 or unplaced() == (call('HGET', META, 'unplaced') or '0')) then
    return '0'
  end
  cursor = scan('HSCAN', RECORDS, cursor, BULK, restore)
  flush()
  if cursor == '0' then
    add(META, 'unplaced', unplaced())
    flush()
  end
  return cursor
end

-- sweep deletes the dead or done tasks whose score is older than age, and returns
-- when the next will be.
local function sweep(key, phase, age)
  local expiry = lowest(key) + age
  if expiry <= now then
    takeOut(key, phase, read('ZRANGEBYSCORE', key, '-inf', int(now - age), 'LIMIT', '0', BULK), delete)
    expiry = lowest(key) + age
  end
  return expiry
end
