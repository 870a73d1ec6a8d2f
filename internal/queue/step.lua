-- Records how runs ended, takes back lapsed leases, and claims due tasks.
--
-- ARGV    most attempts, most lateness, how long the dead are kept (0: no limit);
--         a count, the ids of so many ended runs, and for each "r <token> " if it
--         succeeded, or else "r <token> <verb>[ <delay> <text>]"; then pairs
--         of a lease and how many tasks to claim with it
-- Reply   "<answers> <base> <claimed> <now> <wake>". An answer for each ended run
--         is k recorded, s superseded, - not the holder, or ! damaged. The nth
--         task claimed has the token base+n. Wake is when to look again, or 0.
-- Extra   id, record and payload of each task claimed; and the same, without a
--         payload, of each that died here or is damaged. A "~" before a record
--         says that its payload is withheld.

local maxAttempts, maxLateness, keepDead = tonumber(ARGV[ARG]), tonumber(ARGV[ARG + 1]), tonumber(ARGV[ARG + 2])
local ENDED, FIRST_ENDED = tonumber(ARGV[ARG + 3]), ARG + 4
local FIRST_LEASE = FIRST_ENDED + 2 * ENDED
local find = string.find
local CLAIM_BYTES = 4194304  -- of payloads in one reply
local RECALL_BYTES = 65536   -- and in the answer to a resend
local SET_ASIDE = 3600000000 -- how long a damaged task keeps out of the way

-- Tokens follow the clock, so they still rise after the meta hash is lost.
-- No server claims a task a microsecond, so they cannot run away from it.
local base = math.max(now, lastToken + 1)
local found, told, claimed = {}, 0, 0

local function tell(id, text, payload)
  found[told + 1], found[told + 2], found[told + 3] = id, text, payload
  told = told + 3
end

local function bury(id, r, reason)
  r.state, r.reason = 'd', reason
  add(DEAD, int(now), id)
  store(id, r)
end

-- condemn buries a task that no worker holds, and tells the caller.
local function condemn(id, r, reason)
  r.token = base
  add(META, 'token', int(base))
  bury(id, r, reason)
  tell(id, encode(r), '')
end

local function requeue(id, r, due)
  r.state, r.due = 'w', due
  store(id, r)
  schedule(id, due)
end

-- supersede ends a run whose task was cancelled or replaced meanwhile.
local function supersede(id, r)
  if r.state == 'c' then
    remove(RECORDS, id)
  else
    restart(id, r.due, r.early)
  end
end

local function delete(id)
  remove(RECORDS, id)
  remove(PAYLOADS, id)
end

local function conclude(id, r, verb, delay, text)
  if verb == '' or verb == 'ack' then
    delete(id)
  elseif verb == 'dead' then
    bury(id, r, text)
  elseif verb == 'retry' then
    r.reason = text
    requeue(id, r, now + delay)
  else
    r.attempt = math.max(r.attempt - 1, 0)
    if verb == 'snooze' then
      requeue(id, r, now + delay)
    elseif verb == 'park' and r.token > unparked then
      r.state, r.token = 'p', tonumber(text)
      store(id, r)
      schedule(id, now + delay)
      add(PARKED, '0', spot(id, r))
    else -- handed back, or parked for a reason that may have gone by
      requeue(id, r, r.due)
    end
  end
end

local function finishOne(id, r, ending)
  local token, verb, delay, text = match(ending, '^r (%d+) (%a*) ?(%d*) ?(.*)$')
  if r.state == '!' then
    return '!'
  elseif not match(r.state, '[rncx]') or r.token ~= tonumber(token)
      or verb == 'ack' and score(read('ZSCORE', RUNNING, id) or '0') <= now then
    return '-'
  end
  remove(RUNNING, id)
  if r.state ~= 'r' then
    supersede(id, r)
    return 's'
  end
  conclude(id, r, verb, tonumber(delay), text)
  return 'k'
end

local function finish()
  local ids, endings = {unpack(ARGV, FIRST_ENDED, FIRST_ENDED + ENDED - 1)}, FIRST_ENDED + ENDED - 1
  local records, plain = read('HMGET', RECORDS, unpack(ids)), 1
  -- Mostly all have succeeded, and so each ending is the start of its record.
  while records[plain] and find(records[plain], ARGV[endings + plain], 1, true) == 1 do
    plain = plain + 1
  end
  if plain > ENDED then
    removals[PAYLOADS], removals[RECORDS], removals[RUNNING] = ids, ids, ids
    flush()
    return string.rep('k', ENDED)
  end

  local answers, ended = {}, {}
  for i, id in ipairs(ids) do
    answers[i] = records[i] and not ended[id] and finishOne(id, decode(records[i]), ARGV[endings + i]) or '-'
    ended[id] = ended[id] or answers[i] ~= '-'
  end
  flush()
  return concat(answers)
end

local function reap()
  local LAPSED = 'the lease lapsed: the worker died, stalled or lost Redis'
  local ids = read('ZRANGEBYSCORE', RUNNING, '-inf', int(now), 'LIMIT', '0', STEP)
  for i, text in ipairs(#ids > 0 and read('HMGET', RECORDS, unpack(ids)) or ids) do
    local id, r = ids[i], text and decode(text)
    remove(RUNNING, id)
    if not r or r.state == '!' then
      schedule(id, now)
    elseif r.state == 'r' and maxAttempts > 0 and r.attempt >= maxAttempts then
      condemn(id, r, LAPSED)
    elseif r.state == 'r' then
      r.reason = LAPSED
      requeue(id, r, r.due)
    elseif match(r.state, '[ncx]') then
      supersede(id, r)
    end
  end
  flush()
end

local function sweep()
  eachDead(read('ZRANGEBYSCORE', DEAD, '-inf', int(now - keepDead), 'LIMIT', '0', STEP), delete)
end

-- admit judges a due task that is not simply new, and returns its record as
-- a running task, or nothing.
local function admit(id, text, due, payload, token)
  local r = text and decode(text) or {state = 'w', token = 0, attempt = 0, early = '0', reason = ''}
  if r.state == 'p' then
    remove(PARKED, spot(id, r))
  elseif r.state == 'w' then
    r.due = due
  else
    schedule(id, now + SET_ASIDE)
    tell(id, '!', '')
    return nil
  end
  if not payload then
    condemn(id, r, 'its payload is missing from Redis')
  elseif maxLateness > 0 and r.token == 0 and now - due > maxLateness then
    condemn(id, r, 'it was later than MaxLateness allows')
  else
    r.state, r.token, r.attempt = 'r', token, r.attempt + 1
    return encode(r)
  end
end

-- grant writes the first n arguments of each list.
--
-- Redis keeps a small hash or set as a list that every command searches, which
-- slows a busy queue by a fifth. One long member, too long to be an id, makes it
-- a hash table for as long as the key lasts.
local function grant(grants, leases, n)
  local long = claimed >= 12 and string.rep('--------------------------------', 17)
  if long then
    grants[n + 1], grants[n + 2], leases[n + 1], leases[n + 2], n = long, '', '0', long, n + 2
  end
  call('HSET', RECORDS, unpack(grants, 1, n))
  call('ZADD', RUNNING, unpack(leases, 1, n))
  if long then
    call('HDEL', RECORDS, long)
    call('ZREM', RUNNING, long)
  end
end

-- claim returns when the first of the leases that it grants will end.
local function claim(wanted)
  local due = read('ZRANGEBYSCORE', WAITING, '-inf', int(now), 'WITHSCORES', 'LIMIT', '0', int(wanted))
  if #due == 0 then
    return NEVER
  end
  local ids = {unpack(due, 1, #due / 2)} -- for its size
  for i = 1, #ids do
    ids[i] = due[2 * i - 1]
  end
  local count = fitting(ids, CLAIM_BYTES)
  local records, payloads = read('HMGET', RECORDS, unpack(ids, 1, count)), read('HMGET', PAYLOADS, unpack(ids, 1, count))
  -- The arguments of HSET and ZADD overwrite what has been read of due.
  local grants, leases, n = {unpack(due)}, due, 0
  local token, lease, left, ends, first = base, FIRST_LEASE - 2, 0, nil, NEVER
  for i = 1, count do
    local id, at, text, payload = ids[i], due[2 * i], records[i], payloads[i]
    if text or not payload or type(at) ~= 'string' or find(at, 'e', 1, true) or maxLateness > 0 and now - at > maxLateness then
      text = admit(id, text, score(at), payload, token + 1)
    else
      text = format('r %d 1 %s 0 ', token + 1, at)
    end
    if text then
      if left == 0 then
        lease = lease + 2
        left, ends = tonumber(ARGV[lease + 1]), int(now + ARGV[lease])
        first = math.min(first, now + ARGV[lease])
      end
      grants[n + 1], grants[n + 2], leases[n + 1], leases[n + 2] = id, text, ends, id
      found[told + 1], found[told + 2], found[told + 3] = id, text, payload
      token, left, n, told = token + 1, left - 1, n + 2, told + 3
    end
  end
  claimed = token - base
  add(META, 'token', int(token))
  local taken = count - (additions[WAITING] and #additions[WAITING] / 2 or 0)
  flush()
  if claimed > 0 then
    grant(grants, leases, n)
  end
  if taken > 0 then
    call('ZREMRANGEBYRANK', WAITING, '0', int(taken - 1))
  end
  return first
end

local function apply()
  local wanted = 0
  for i = FIRST_LEASE + 1, #ARGV, 2 do
    wanted = wanted + ARGV[i]
  end
  local wake = head(RUNNING)
  local answers = ENDED > 0 and finish() or ''
  if wanted > 0 and wake <= now then
    reap()
    wake = head(RUNNING)
  end
  if wanted > 0 and not paused then
    local granted = claim(wanted)
    wake = claimed == wanted and now or math.min(wake, granted, head(WAITING))
  end
  if wanted > 0 and keepDead > 0 then
    local expiry = head(DEAD) + keepDead
    if expiry <= now then
      sweep()
    end
    wake = math.min(wake, expiry)
  end
  return answers .. format(' %d %d %d %d', told > 0 and base or 0, claimed, now, wake == NEVER and 0 or math.max(wake, now))
end

-- recall finds again what a call whose reply was lost has claimed and buried.
-- Nobody has renewed those leases, so their ends give them away. The reply may
-- have been too large to arrive in time, so this one withholds most payloads.
local function recall(reply)
  local first, count, at = match(reply, ' (%d+) (%d+) (%d+) %d+$')
  local last, final, room = tonumber(first), first + count, RECALL_BYTES
  local function gather(key, when, low, high)
    for _, id in ipairs(call('ZRANGEBYSCORE', key, int(when), int(when))) do
      local text = call('HGET', RECORDS, id)
      local token = text and decode(text).token
      if token and token >= low and token <= math.min(high, final) then
        local size = key == RUNNING and call('HSTRLEN', PAYLOADS, id) or 0
        if size > room then
          tell(id, '~' .. text, '')
        else
          room = room - size
          tell(id, text, size > 0 and call('HGET', PAYLOADS, id) or '')
        end
      end
    end
  end
  gather(DEAD, tonumber(at), last, last)
  for i = FIRST_LEASE, #ARGV, 2 do
    gather(RUNNING, tonumber(at) + tonumber(ARGV[i]), last + 1, last + tonumber(ARGV[i + 1]))
    last = last + tonumber(ARGV[i + 1])
  end
end

return serve(apply, function(reply, stored)
  if stored then
    recall(reply)
  end
  return found
end)
