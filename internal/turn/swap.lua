-- The verbs for records whose body belongs to Go, which replaces it whole, and
-- the renewal of any lease. Each gets its key, the record or false, and the
-- positions of that key and of the verb. The keys that are left after the last
-- verb are looks: they get no line, only their record.
--
-- Redis hashes every byte of every string that Lua makes. So a record is never
-- copied into the reply: the answer is "=", and the records follow as the extra.

local HEADER, sub = '^1 (%d+) (%d+) (%d+) ', string.sub
local KEYS, ARGV = KEYS, ARGV -- a global costs a look-up each time

-- touch is a look that starts the life of the record and its history anew.
local function touch(key, record, k, a)
  if record and match(record, HEADER) then
    writing()
    call('PEXPIRE', key, ARGV[a + 1])
    call('PEXPIRE', KEYS[k + 1], ARGV[a + 1])
  end
  return '='
end

-- log adds a run to the history, or deletes that if there is none. It is trimmed
-- only now and then, and touch keeps it alive. Its damage must not hold up work.
local function log(history, run, ttl)
  if run == '' then
    return call('DEL', history)
  end
  local length = pcall('LPUSH', history, run)
  if length == 1 and ttl ~= 'keep' and ttl ~= '0' then
    call('PEXPIRE', history, ttl)
  elseif not failed(length) and length >= 30 then
    call('LTRIM', history, '0', '19')
  end
end

-- swap replaces the body, if the record still has the revision that Go saw.
-- "take" and "break" also need the lease to be free or to have lapsed.
local nowText, leaseText
local function swap(key, record, k, a, verb)
  local action, expected, ttl, body = ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4]
  local revision, token, held = '0', '0', '0'
  if record then
    if sub(record, 3, 2 + #expected) ~= expected then
      return '=' -- most swaps that lose a race end here, without parsing
    end
    revision, token, held = match(record, HEADER)
    if not revision then
      return unreadable(record)
    end
  end
  if revision ~= expected or held ~= '0' and (action == 'take' or action == 'break') and held + 0 > now then
    return '='
  end
  if not writing() and not record then
    return '!'
  end

  if not nowText then
    nowText, leaseText = int(now), int(now + lease)
  end
  revision = after(revision + 0)
  revision = revision == now and nowText or int(revision)
  if action == 'take' or action == 'retake' then
    token, held = revision, leaseText
  elseif action ~= 'keep' then
    held = '0'
  end
  local header = '1 ' .. revision .. ' ' .. token .. ' ' .. held .. ' '
  if body == '' and held == '0' then
    call('DEL', key)
    header = '1 0 0 0 '
  elseif ttl == 'keep' then
    call('SET', key, header .. body, 'KEEPTTL')
  elseif ttl == '0' then
    call('SET', key, header .. body)
  else
    call('SET', key, header .. body, 'PX', ttl)
  end

  if verb.log then
    log(KEYS[k + 1], ARGV[a + 5], ttl)
  end
  if verb.wake then
    pcall('PUBLISH', ARGV[a + verb[3] - 1], ARGV[a + verb[3]]) -- it may be denied
  end
  return '+' .. header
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

-- Each verb, with the number of its keys and of its arguments.
local verbs = {
  touch = {touch, 2, 1},
  renew = {renew, 1, 1},
  swap = {swap, 1, 4}, -- action, revision, ttl, body
  ['swap+log'] = {swap, 2, 5, log = true}, -- and a run
  ['swap+wake'] = {swap, 1, 6, wake = true}, -- and a channel and a subject
  ['swap+log+wake'] = {swap, 2, 7, log = true, wake = true},
}

-- read returns the record, or false, or a text that is no record and says why.
local function read(key)
  local value = pcall('GET', key)
  return failed(value) and value.err or value == '' and '(nothing)' or value
end

-- walk runs each verb that has no line yet, and returns the records that are due.
local function walk(lines)
  -- One MGET is cheaper than many GETs, but cannot tell a missing key from one
  -- of the wrong type, and is out of date for a key that has since been written.
  local values, written = #KEYS > 3 and call('MGET', unpack(KEYS)) or {}, {}
  local records, found, n, k, a = {}, 0, 1, FIRST_KEY, FIRST_ARG + 1
  while KEYS[k] do
    local verb, key, line = ARGV[a] and verbs[ARGV[a]], KEYS[k], '='
    local record = not written[key] and values[k]
    if not record or record == '' then
      record = read(key)
    end
    if verb then
      line = lines[n] or verb[1](key, record, k, a, verb)
      lines[n] = line
      n, k, a = n + 1, k + verb[2], a + verb[3] + 1
    else
      k = k + 1
    end
    if line == '=' then
      found = found + 1
      records[found] = record or ''
    else
      written[key] = true
    end
  end
  return records
end

local lines, records = {}, nil
return once(function()
  records = walk(lines)
  return table.concat(lines, '\n')
end, function(reply, stored)
  if not stored then
    return records
  end
  for line in string.gmatch(reply, '[^\n]+') do
    lines[#lines + 1] = line
  end
  return walk(lines)
end)
