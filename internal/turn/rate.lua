-- The verbs of a rate limit, whose body is "<since> <turns owed> <longest period>".
-- It has burst turns, and one that is owed comes back each period. Each verb has
-- one key and two arguments:
--
--   allow    period, burst     spends a turn
--   claim    period, burst     takes the lease if there is a turn
--   release  token, "spend"    frees the lease, and spends the turn if told to
--   revoke   token, unused     takes that token, or for "" any, from a lease that is held
--
-- A token that the clock has passed has no say in the next one, so "allow" keeps the burst
-- in its place, for the job's status to show.

local FOREVER = 1e17
local MAX_BURST = 1e12 -- maxStoredBurst in rate.go
local match, max, min, floor = string.match, math.max, math.min, math.floor

-- save stores the record until it limits nobody. A held one outlasts its lease,
-- so that a holder that was only slow can still record its success. One whose token
-- is ahead of the clock outlasts that, so that tokens still rise. After a failure it
-- stays for a lease, so that the next try is no new work to a full Redis.
local function save(key, token, heldUntil, since, owed, longest, isNew)
  local record = format('1 0 %d %d %d %d %d', token, heldUntil, since, owed, longest)
  local limitsUntil = owed > 0 and since + owed * longest or now + leaseTTL
  local expiry = int(floor(min(max(limitsUntil, heldUntil + leaseTTL, token, now), FOREVER) / 1000) + 1)
  if isNew then
    return set(true, key, record, 'PXAT', expiry, 'NX')
  end
  return set(false, key, record, 'PXAT', expiry)
end

-- read returns the record as it is stored, and its fields if it has them. Owed is a
-- float in every Lua, because a product of integers would wrap around.
local function read(key)
  local record = pcall('GET', key)
  if type(record) == 'string' then
    local token, heldUntil, since, owed, longest = match(record, '^1 0 (%d+) (%d+) (%d+) (%d+) (%d+)$')
    if token then
      return record, token + 0, heldUntil + 0, since + 0, owed + 0.0, longest + 0
    end
  end
  return record
end

-- grant stores a turn that was granted, and returns the answer if it could.
local function grant(key, verb, period, burst, token, since, owed, longest, isNew)
  if verb == 'claim' then
    token = serialAfter(token)
    return save(key, token, now + leaseTTL, since, owed, longest, isNew) and '+' .. int(token)
  end
  if token < now then
    token = min(burst, MAX_BURST)
  end
  local earned = max(floor((now - since) / period), 0)
  if earned >= owed then
    return save(key, token, 0, now, 1, longest, isNew) and '+'
  elseif owed > burst then
    -- A larger burst has run this debt up. It stays on the books, and this caller
    -- lives on the turns that are earned meanwhile, of which it can save up burst.
    earned = max(earned - burst, 0) + 1
  end
  return save(key, token, 0, since + earned * period, owed - earned + 1, longest, isNew) and '+'
end

-- decide answers "allow" or "claim", given the fields of a record.
local function decide(key, verb, period, burst, token, heldUntil, since, owed, longest)
  if heldUntil > now then
    return '#' .. int(heldUntil)
  elseif since + owed * longest <= now then
    owed = 0
    longest = period
  end
  local due = since + period
  if owed < burst or due <= now then
    return grant(key, verb, period, burst, token, since, owed, max(longest, period))
  elseif period > longest then
    save(key, token, 0, since, owed, period)
  end
  return '-' .. int(min(due, FOREVER))
end

-- writtenAhead returns the time of writing of a record that met a wrong clock, or nil.
-- A token stays ahead for good, so it speaks only for a lease that ends soon after it.
local function writtenAhead(token, heldUntil, since)
  if since > now + CLOCK_TOLERANCE then
    return since
  elseif heldUntil > now + leaseTTL + CLOCK_TOLERANCE and heldUntil > token and heldUntil - token < token - now then
    return token
  end
end

-- readAndDecide answers for a name that has a record, or could not be given one.
local function readAndDecide(key, verb, period, burst)
  local record, token, heldUntil, since, owed, longest = read(key)
  if not record then -- Redis is full, or the record has expired within this call
    return grant(key, verb, period, burst, 0, now, 0, period, true) or '!'
  elseif not token then
    return unreadable(record)
  end
  local written = writtenAhead(token, heldUntil, since)
  if not written then
    return decide(key, verb, period, burst, token, heldUntil, since, owed, longest)
  end
  since = min(since, now)
  heldUntil = min(heldUntil, now + leaseTTL)
  save(key, token, heldUntil, since, owed, longest)
  return '@' .. int(written) .. ' ' .. decide(key, verb, period, burst, token, heldUntil, since, owed, longest)
end

local function release(key, holdersToken, how)
  local _, token, heldUntil, since, owed, longest = read(key)
  if heldUntil == 0 or token ~= holdersToken and token ~= 0 then
    return 'x'
  elseif token == 0 then
    save(key, holdersToken, 0, since, owed, longest)
    return '+revoked'
  elseif how == 'spend' then
    local earned = max(floor((now - since) / longest), 1)
    since = now
    owed = max(owed - earned, 0) + 1
  end
  save(key, token, 0, since, owed, longest)
  return '+'
end

local function revoke(key, wantedToken)
  local record, token, heldUntil, since, owed, longest = read(key)
  if not token then
    return record and unreadable(record) or '-'
  elseif wantedToken and (heldUntil <= now or token ~= wantedToken and token ~= 0) then
    return 'x'
  elseif heldUntil > now then
    save(key, 0, heldUntil, since, owed, longest)
  end
  return '+'
end

local function runVerb(key, verbAt)
  local verb = ARGV[verbAt]
  if verb == 'release' then
    return release(key, tonumber(ARGV[verbAt + 1]), ARGV[verbAt + 2])
  elseif verb == 'revoke' then
    return revoke(key, tonumber(ARGV[verbAt + 1]))
  end
  local period = tonumber(ARGV[verbAt + 1])
  local burst = tonumber(ARGV[verbAt + 2])
  -- A record expires once it limits nobody, so most turns go to a new one.
  local grantedToNew = grant(key, verb, period, burst, 0, now, 0, period, true)
  return grantedToNew or readAndDecide(key, verb, period, burst)
end

return once(function()
  local lines = {}
  for i = 0, #KEYS - FIRST_KEY do
    lines[i + 1] = runVerb(KEYS[FIRST_KEY + i], FIRST_ARG + 1 + 3 * i)
  end
  return table.concat(lines, '\n')
end)
