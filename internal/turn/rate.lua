-- The verbs of a rate limit, whose body is "<since> <turns owed> <longest period>".
-- It has burst turns, and one that is owed comes back each period. Each verb has
-- one key and two arguments:
--
--   allow    period, burst     spends a turn
--   claim    period, burst     takes the lease if there is a turn
--   release  token, "spend"    frees the lease, and spends the turn if told to

local FOREVER = 1e17
local match, max, floor = string.match, math.max, math.floor

-- save stores the record until it limits nobody. A held one outlasts its lease,
-- so that a holder that was only slow can still record its success.
local function save(key, token, held, since, owed, longest, new)
  local record = format('1 0 %d %d %d %d %d', token, held, since, owed, longest)
  local expiry = int(floor(math.min(max(since + owed * longest, held + lease, now), FOREVER) / 1000) + 1)
  if new then
    return set(true, key, record, 'PXAT', expiry, 'NX')
  end
  return set(false, key, record, 'PXAT', expiry)
end

-- read returns the record as it is stored, and its fields if it has them. Owed is a
-- float in every Lua, because a product of integers would wrap around.
local function read(key)
  local record = pcall('GET', key)
  if type(record) == 'string' then
    local token, held, since, owed, longest = match(record, '^1 0 (%d+) (%d+) (%d+) (%d+) (%d+)$')
    if token then
      return record, token + 0, held + 0, since + 0, owed + 0.0, longest + 0
    end
  end
  return record
end

-- give stores a turn that was granted, and returns the answer if it could.
local function give(key, verb, period, token, since, owed, longest, new)
  if verb == 'claim' then
    token = after(token)
    return save(key, token, now + lease, since, owed, longest, new) and '+' .. int(token)
  end
  local earned = max(floor((now - since) / period), 0)
  if earned >= owed then
    return save(key, token, 0, now, 1, longest, new) and '+'
  end
  return save(key, token, 0, since + earned * period, owed - earned + 1, longest, new) and '+'
end

-- ask answers for a name that has a record, or could not be given one.
local function ask(key, verb, period, burst)
  local record, token, held, since, owed, longest = read(key)
  if not token then
    return record and unreadable(record) or '!'
  elseif held > now then
    return '#' .. int(held)
  elseif since + owed * longest <= now then
    owed, longest = 0, period
  end
  local due = since + (owed - burst + 1) * period
  if owed < burst or due <= now then
    return give(key, verb, period, token, since, owed, max(longest, period))
  elseif period > longest then
    save(key, token, 0, since, owed, period)
  end
  return '-' .. int(math.min(due, FOREVER))
end

local function release(key, mine, how)
  local _, token, held, since, owed, longest = read(key)
  if token ~= mine or held == 0 then
    return 'x'
  elseif how == 'spend' then
    since, owed = now, 1
  end
  save(key, token, 0, since, owed, longest)
  return '+'
end

return once(function()
  local lines, a = {}, FIRST_ARG + 1
  for k = FIRST_KEY, #KEYS do
    local key, verb, number = KEYS[k], ARGV[a], tonumber(ARGV[a + 1])
    if verb == 'release' then
      lines[k - 1] = release(key, number, ARGV[a + 2])
    else
      -- A record expires once it limits nobody, so most turns go to a new one.
      lines[k - 1] = give(key, verb, number, 0, now, 0, number, true) or ask(key, verb, number, tonumber(ARGV[a + 2]))
    end
    a = a + 3
  end
  return table.concat(lines, '\n')
end)
