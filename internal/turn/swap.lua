-- The verbs for records whose body belongs to Go, which replaces it whole. Each
-- gets its key, the record or '', and the positions of that key and of the verb.
--
-- Redis hashes every byte of every string that Lua makes. So a record is never
-- copied into the reply: the answer is "=", and the records follow as the extra.

local sub = string.sub
local KEYS, ARGV = KEYS, ARGV -- a global costs a look-up each time

-- log adds a run to the history, or deletes that if there is none. It is trimmed
-- only now and then, and look.lua keeps it alive. Its damage must not hold up work.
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

-- saveAnnex stores an annex for as long as its record, or deletes it if it is empty.
local function saveAnnex(key, annex, recordKey)
  if annex == '' then
    return call('DEL', key)
  end
  call('SET', key, annex)
  local left = call('PTTL', recordKey)
  if left > 0 then
    call('PEXPIRE', key, int(left))
  end
end

-- swap replaces the body, if the record still has the revision that Go saw.
-- "take" and "break" also need the lease to be free or to have lapsed. change.go
-- says what each action does to the lease.
local nowText, leaseText
local function swap(key, record, k, a, verb)
  local action, expected, ttl, body = ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4]
  local revision, token, held = '0', '0', '0'
  if record ~= '' then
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
  if verb.annex and failed(pcall('STRLEN', KEYS[k + 2])) then
    return '&'
  end
  if not writing() and record == '' then
    return '!'
  end

  if not nowText then
    nowText, leaseText = int(now), int(now + lease)
  end
  revision = after(revision + 0)
  revision = revision == now and nowText or int(revision)
  if action == 'take' or action == 'retake' then
    token, held = revision, leaseText
  elseif action == 'free' or action == 'break' then
    held = '0'
  elseif action == 'reserve' then
    token, held = '0', ARGV[a + verb.heldUntil]
  elseif action == 'revoke' then
    token = '0'
  elseif action == 'shorten' then
    held = leaseText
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

  if verb.run and ARGV[a + verb.run] ~= 'none' then
    log(KEYS[k + 1], ARGV[a + verb.run], ttl)
  end
  if verb.annex then
    saveAnnex(KEYS[k + 2], ARGV[a + verb.annex], key)
  end
  if verb.channel and ARGV[a + verb.channel] ~= '' then
    publish(ARGV[a + verb.channel], ARGV[a + verb.subject])
  end
  return '+' .. header
end

-- The keys are the record, the history and the annex. The arguments are the action, the
-- revision, the ttl, the body, and then those whose positions are named here.
local verbs = {
  swap = {keys = 1, args = 4},
  ['swap+log'] = {keys = 2, args = 5, run = 5},
  ['swap+wake'] = {keys = 1, args = 6, channel = 5, subject = 6},
  ['swap+log+wake'] = {keys = 2, args = 7, run = 5, channel = 6, subject = 7},
  ['swap+annex'] = {keys = 3, args = 9, run = 5, annex = 6, heldUntil = 7, channel = 8, subject = 9},
}

-- walk runs each verb that has no line yet, and returns the records that are due.
local function walk(lines)
  -- A value from MGET is out of date once its key has been written.
  local values, written = #KEYS > 3 and call('MGET', unpack(KEYS)) or {}, {}
  local records, n, k, a = {}, 1, FIRST_KEY, FIRST_ARG + 1
  while KEYS[k] do
    local verb, key = verbs[ARGV[a]], KEYS[k]
    local record = not written[key] and values[k]
    if not record or record == '' then
      record = read(key)
    end
    lines[n] = lines[n] or swap(key, record, k, a, verb)
    if lines[n] == '=' then
      records[#records + 1] = record
    else
      written[key] = true
    end
    n, k, a = n + 1, k + verb.keys, a + verb.args + 1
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
