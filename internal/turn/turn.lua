-- Every change to a turn record. A record is one string:
--
--   1 <revision> <token> <held until> <body>
--
-- 1 is the format. Times are microseconds, and "held until" is 0 once the lease
-- is freed. A rate limit's body is "<since> <turns owed> <longest period>".
-- Any other body belongs to Go, which replaces it whole with swap.
--
-- ARGV    the lease TTL, the wake-up channel, then each verb and its arguments
-- KEYS    each verb's keys
-- Reply   a line for each verb, whose first character says what happened:
--           +  done          =  here is the record    -  not before this time
--           #  held until    x  not your lease        !  Redis is full
--           ?  unreadable, and left alone

local HEADER = '^1 (%d+) (%d+) (%d+) '
local RATE = '^1 0 (%d+) (%d+) (%d+) (%d+) (%d+)$'
local FOREVER = 1e17
local match, max, min = string.match, math.max, math.min
local lease, channel = tonumber(ARGV[FIRST_ARG]), ARGV[FIRST_ARG + 1]

-- A revision or token rises even when the record that held the last one is lost.
local function after(last)
  return max(last + 1, now)
end

local function unreadable(record)
  return '?' .. string.gsub(string.sub(record, 1, 32), '\n', ' ')
end

local function look(_, record)
  if not record then
    return '='
  elseif record == '' or string.find(record, '\n', 1, true) then
    return unreadable(record)
  end
  return '=' .. record
end

-- touch is look, and starts the life of the record and its history anew.
local function touch(key, record, k, a)
  if record and match(record, HEADER) then
    writing()
    call('PEXPIRE', key, ARGV[a + 1])
    call('PEXPIRE', KEYS[k + 1], ARGV[a + 1])
  end
  return look(key, record)
end

-- swap replaces the body, if the record still has the revision that Go saw.
-- "take" and "break" also need the lease to be free or to have lapsed.
local function swap(key, record, k, a)
  local history = KEYS[k + 1]
  local expected, action, ttl, body, run, subject = unpack(ARGV, a + 1, a + 6)
  local revision, token, held = '0', '0', '0'
  if record then
    revision, token, held = match(record, HEADER)
    if not revision then
      return unreadable(record)
    end
  end
  if revision ~= expected or (action == 'take' or action == 'break') and tonumber(held) > now then
    return look(key, record)
  end
  if not writing() and not record then
    return '!'
  end

  revision = int(after(tonumber(revision)))
  if action == 'take' or action == 'retake' then
    token, held = revision, int(now + lease)
  elseif action ~= 'keep' then
    held = '0'
  end
  local header = revision .. ' ' .. token .. ' ' .. held .. ' '
  if body == '' then
    call('DEL', history)
  end
  if body == '' and held == '0' then
    call('DEL', key)
    header = '0 0 0 '
  elseif ttl == 'keep' then
    call('SET', key, '1 ' .. header .. body, 'KEEPTTL')
  elseif ttl == '0' then
    call('SET', key, '1 ' .. header .. body)
  else
    call('SET', key, '1 ' .. header .. body, 'PX', ttl)
  end

  -- Neither a damaged history nor a denied channel may hold up the work.
  if run ~= '' and not failed(pcall('LPUSH', history, run)) then
    call('LTRIM', history, '0', '19')
    if ttl ~= 'keep' and ttl ~= '0' then
      call('PEXPIRE', history, ttl)
    end
  end
  if subject ~= '' then
    pcall('PUBLISH', channel, subject)
  end
  return '+1 ' .. header
end

local function renew(key, record, _, a)
  local revision, token, held, body = match(record or '', HEADER .. '(.*)')
  if token ~= ARGV[a + 1] or held == '0' then
    return 'x'
  end
  writing()
  call('SET', key, '1 ' .. revision .. ' ' .. token .. ' ' .. int(now + lease) .. ' ' .. body, 'KEEPTTL')
  local left, needed = call('PTTL', key), math.ceil(2 * lease / 1000)
  if left >= 0 and left < needed then
    call('PEXPIRE', key, int(needed))
  end
  return '+'
end

-- saveRate stores a rate limit until it limits nobody. A held one outlasts its
-- lease, so that a holder that was only slow can still record its success.
local function saveRate(key, token, held, since, owed, longest)
  local expiry = min(max(since + owed * longest, held + lease, now + 1), FOREVER)
  call('SET', key, format('1 0 %d %d %d %d %d', token, held, since, owed, longest), 'PXAT', int(expiry / 1000 + 1))
end

local function readRate(record)
  local token, held, since, owed, longest = match(record, RATE)
  if token then
    return tonumber(token), tonumber(held), tonumber(since), tonumber(owed), tonumber(longest)
  end
end

-- rate gives one of burst turns, of which one comes back each period. "allow"
-- spends it at once; "claim" takes the lease, and leaves that to "release".
local function rate(key, record, _, a)
  local period, burst = tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2])
  local token, held, since, owed, longest = 0, 0, now, 0, period
  if record then
    token, held, since, owed, longest = readRate(record)
    if not token then
      return unreadable(record)
    elseif held > now then
      return '#' .. int(held)
    elseif since + owed * longest <= now then
      owed, longest = 0, period
    end
    local due = since + (owed - burst + 1) * period
    if owed >= burst and due > now then
      if period > longest then
        writing()
        saveRate(key, token, 0, since, owed, period)
      end
      return '-' .. int(min(due, FOREVER))
    end
    longest = max(longest, period)
  end
  if not writing() and not record then
    return '!'
  end

  if ARGV[a] == 'claim' then
    token = after(token)
    saveRate(key, token, now + lease, since, owed, longest)
    return '+' .. int(token)
  end
  local earned = max(math.floor((now - since) / period), 0)
  if earned >= owed then
    saveRate(key, token, 0, now, 1, longest)
  else
    saveRate(key, token, 0, since + earned * period, owed - earned + 1, longest)
  end
  return '+'
end

-- release frees a rate limit's lease, and spends the turn if told to.
local function release(key, record, _, a)
  local token, held, since, owed, longest = readRate(record or '')
  if token ~= tonumber(ARGV[a + 1]) or held == 0 then
    return 'x'
  end
  if ARGV[a + 2] == 'spend' then
    since, owed = now, 1
  end
  writing()
  saveRate(key, token, 0, since, owed, longest)
  return '+'
end

-- Each verb, with the number of its keys and of its arguments.
local verbs = {
  look = {look, 1, 0},
  touch = {touch, 2, 1},
  swap = {swap, 2, 6},
  renew = {renew, 1, 1},
  allow = {rate, 1, 2},
  claim = {rate, 1, 2},
  release = {release, 1, 2},
}

return once(function()
  local lines, k, a = {}, FIRST_KEY, FIRST_ARG + 2
  while ARGV[a] do
    local verb, record = verbs[ARGV[a]], pcall('GET', KEYS[k])
    if failed(record) then
      lines[#lines + 1] = unreadable(record.err)
    else
      lines[#lines + 1] = verb[1](KEYS[k], record, k, a)
    end
    k, a = k + verb[2], a + verb[3] + 1
  end
  return table.concat(lines, '\n')
end)
