-- The verbs for records whose body belongs to Go, which replaces it whole, and
-- the renewal of any lease. Each gets its key, the record or false, and the
-- positions of that key and of the verb.

local HEADER = '^1 (%d+) (%d+) (%d+) '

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
  local expected, action, ttl, body, run, channel, subject = unpack(ARGV, a + 1, a + 7)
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
  if channel ~= '' then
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

-- Each verb, with the number of its keys and of its arguments.
local verbs = {
  look = {look, 1, 0},
  touch = {touch, 2, 1},
  swap = {swap, 2, 7},
  renew = {renew, 1, 1},
}

return once(function()
  local lines, k, a = {}, FIRST_KEY, FIRST_ARG + 1
  while ARGV[a] do
    local verb, record = verbs[ARGV[a]], pcall('GET', KEYS[k])
    lines[#lines + 1] = failed(record) and unreadable(record) or verb[1](KEYS[k], record, k, a)
    k, a = k + verb[2], a + verb[3] + 1
  end
  return table.concat(lines, '\n')
end)
