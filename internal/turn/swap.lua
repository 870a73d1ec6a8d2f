-- The verbs for records whose body belongs to Go, which replaces it whole.
--
-- KEYS    for each verb the record, and as far as it needs them the history and the annex
-- ARGV    the lease TTL; then each verb, its action, the revision that Go saw, the
--         record's TTL, the body, and the arguments that VERBS places
-- Reply   a line for each verb, as in turn.lua: "+" and the new header, or "="
-- Extra   the record of each verb whose line is "="
--
-- Redis hashes every byte of every string that Lua makes. So a record is never
-- copied into the reply.

local sub = string.sub
local KEYS, ARGV = KEYS, ARGV -- a global costs a look-up each time

-- How many keys and arguments each verb has, and where its further arguments are.
local VERBS = {
  swap = {keys = 1, args = 4},
  ['swap+log'] = {keys = 2, args = 5, run = 5},
  ['swap+wake'] = {keys = 1, args = 6, channel = 5, subject = 6},
  ['swap+log+wake'] = {keys = 2, args = 7, run = 5, channel = 6, subject = 7},
  ['swap+annex'] = {keys = 3, args = 9, run = 5, annex = 6, reservedUntil = 7, channel = 8, subject = 9},
}

local nowText = int(now)
local leaseEndText = int(now + leaseTTL)

-- addToHistory adds a run, or for "" deletes the history. That is trimmed
-- only now and then, and look.lua keeps it alive. Its damage must not hold up work.
local function addToHistory(history, run, ttl)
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

-- newHeader returns the header after an action, and until when its lease is held.
-- change.go says what each action does to the lease.
local function newHeader(action, revision, token, heldUntil, reservedUntil)
  local raised = serialAfter(revision + 0)
  revision = raised == now and nowText or int(raised)
  if action == 'take' or action == 'retake' then
    token = revision
    heldUntil = leaseEndText
  elseif action == 'free' or action == 'break' then
    heldUntil = '0'
  elseif action == 'reserve' then
    token = '0'
    heldUntil = reservedUntil
  elseif action == 'revoke' then
    token = '0'
  elseif action == 'shorten' then
    heldUntil = leaseEndText
  end
  return '1 ' .. revision .. ' ' .. token .. ' ' .. heldUntil .. ' ', heldUntil
end

-- swap replaces the body, if the record still has the revision that Go saw. "take" and
-- "break" also need the lease to be free or to have lapsed. The record is '' if there
-- is none. Its key is at keyAt in KEYS, and the verb at verbAt in ARGV.
local function swap(verb, record, keyAt, verbAt)
  local action = ARGV[verbAt + 1]
  local expected = ARGV[verbAt + 2]
  local revision, token, heldUntil = '0', '0', '0'
  if record ~= '' then
    if sub(record, 3, 2 + #expected) ~= expected then
      return '=' -- most swaps that lose a race end here, without parsing
    end
    revision, token, heldUntil = match(record, HEADER)
    if not revision then
      return unreadable(record)
    end
  end
  local needsFreeLease = action == 'take' or action == 'break'
  if revision ~= expected or needsFreeLease and heldUntil ~= '0' and heldUntil + 0 > now then
    return '='
  end
  if verb.annex and failed(pcall('STRLEN', KEYS[keyAt + 2])) then
    return '&'
  end
  local hasRoom = writing()
  if record == '' and not hasRoom then
    return '!'
  end

  local key = KEYS[keyAt]
  local ttl = ARGV[verbAt + 3]
  local body = ARGV[verbAt + 4]
  local reservedUntil = verb.reservedUntil and ARGV[verbAt + verb.reservedUntil]
  local header, newHeldUntil = newHeader(action, revision, token, heldUntil, reservedUntil)
  if body == '' and newHeldUntil == '0' then
    call('DEL', key)
    header = '1 0 0 0 '
  elseif ttl == 'keep' then
    call('SET', key, header .. body, 'KEEPTTL')
  elseif ttl == '0' then
    call('SET', key, header .. body)
  else
    call('SET', key, header .. body, 'PX', ttl)
  end

  if verb.run and ARGV[verbAt + verb.run] ~= 'none' then
    addToHistory(KEYS[keyAt + 1], ARGV[verbAt + verb.run], ttl)
  end
  if verb.annex then
    saveAnnex(KEYS[keyAt + 2], ARGV[verbAt + verb.annex], key)
  end
  if verb.channel and ARGV[verbAt + verb.channel] ~= '' then
    publish(ARGV[verbAt + verb.channel], ARGV[verbAt + verb.subject])
  end
  return '+' .. header
end

-- runVerbs runs each verb that has no line yet. It returns the records of those whose line is "=".
local function runVerbs(lines)
  local values = #KEYS > 3 and call('MGET', unpack(KEYS)) or {}
  local written = {} -- by key: what MGET gave is out of date
  local records = {}
  local lineAt = 1
  local keyAt = FIRST_KEY
  local verbAt = FIRST_ARG + 1
  while KEYS[keyAt] do
    local verb = VERBS[ARGV[verbAt]]
    local key = KEYS[keyAt]
    local record = not written[key] and values[keyAt]
    if not record or record == '' then
      record = read(key)
    end
    if not lines[lineAt] then
      lines[lineAt] = swap(verb, record, keyAt, verbAt)
    end
    if lines[lineAt] == '=' then
      records[#records + 1] = record
    else
      written[key] = true
    end
    lineAt = lineAt + 1
    keyAt = keyAt + verb.keys
    verbAt = verbAt + 1 + verb.args
  end
  return records
end

local records

local function apply()
  local lines = {}
  records = runVerbs(lines)
  return table.concat(lines, '\n')
end

-- The records are not stored with the reply, so a call that is sent again reads them anew.
local function expand(reply, stored)
  if not stored then
    return records
  end
  local lines = {}
  for line in string.gmatch(reply, '[^\n]+') do
    lines[#lines + 1] = line
  end
  return runVerbs(lines)
end

return once(apply, expand)
