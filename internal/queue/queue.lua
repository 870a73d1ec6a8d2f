-- The start of every queue script: the stored layout, and writes in bulk.
--
-- KEYS  meta      hash: format, token (the last one), paused, listed,
--                 largest (payload so far), unparked (a token)
--       payloads  hash: id to payload
--       records   hash: id to record; a new waiting task has none
--       waiting   sorted set of ids, by due time
--       running   sorted set of ids, by the end of the lease
--       dead      sorted set of ids, by time of death
--       parked    sorted set of the waiting tasks that are parked; see spot
-- ARGV  the channel that workers listen on
--
-- Times are in microseconds. record.go describes a record.

local META, PAYLOADS, RECORDS, WAITING, RUNNING, DEAD, PARKED = unpack(KEYS, FIRST_KEY)
local CHANNEL, ARG = ARGV[FIRST_ARG], FIRST_ARG + 1
local FORMAT = '1'
local NEVER = math.huge
local STEP = 256          -- tasks that one call reaps, sweeps or revives
local MAX_BYTES = 4194304 -- of payloads in one reply
local match, concat = string.match, table.concat

local meta = call('HMGET', META, 'format', 'token', 'paused', 'listed', 'largest', 'unparked')
local version, paused, listed = meta[1], meta[3], meta[4]
local lastToken, largest, unparked = tonumber(meta[2] or 0), tonumber(meta[5] or 0), tonumber(meta[6] or 0)
if version and version ~= FORMAT then
  return redis.error_reply('UNREADABLE it is stored in format ' .. (match(version, '^%d+$') or '?') ..
    ', and this version reads format ' .. FORMAT)
elseif not (lastToken and largest and unparked) then
  return redis.error_reply('UNREADABLE its meta hash is damaged')
end

-- Scripts do not roll back, so no key is written until all that change with it
-- are known to have the right type. Reading a key shows that.
local sound = {}
local function read(command, key, ...)
  sound[key] = true
  return call(command, key, ...)
end

-- score reads a score. The embedded store cannot read its own "2e+15".
local function score(text)
  return tonumber(text) or tonumber((string.gsub(text, 'e', '.0e')))
end

-- head returns the lowest score in a sorted set, or NEVER.
local function head(key)
  local text = read('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  return text and score(text) or NEVER
end

-- announce wakes the workers. An ACL may forbid it; they then poll.
local function announce(message)
  pcall('PUBLISH', CHANNEL, message)
end

-- Writes are gathered, and flush makes one command of each kind. Between two
-- flushes an id may be changed only once.
local additions, removals, soonest = {}, {}, NEVER

local function add(key, a, b)
  local list = additions[key]
  if list then
    local n = #list
    list[n + 1], list[n + 2] = a, b
  else
    additions[key] = {a, b}
  end
end

local function remove(key, id)
  local list = removals[key]
  if list then
    list[#list + 1] = id
  else
    removals[key] = {id}
  end
end

local function write(key, removal, addition)
  if removals[key] then
    call(removal, key, unpack(removals[key]))
  end
  if additions[key] then
    call(addition, key, unpack(additions[key]))
  end
  additions[key], removals[key] = nil, nil
end

local function flush()
  if not (next(additions) or next(removals)) then
    return
  end
  local sooner = additions[WAITING] and soonest < head(WAITING)
  -- The payloads are written first, so they need no check.
  for i = FIRST_KEY + 2, #KEYS do
    local key = KEYS[i]
    if (additions[key] or removals[key]) and not sound[key] then
      read(key == RECORDS and 'HLEN' or 'ZCARD', key)
    end
  end
  writing()
  write(PAYLOADS, 'HDEL', 'HSET')
  if not version then
    version = FORMAT
    add(META, 'format', FORMAT)
  end
  write(META, 'HDEL', 'HSET')
  write(RECORDS, 'HDEL', 'HSET')
  for i = FIRST_KEY + 3, #KEYS do
    write(KEYS[i], 'ZREM', 'ZADD')
  end
  soonest = NEVER
  -- Workers sleep until the head is due, so only a new head is news.
  if sooner then
    announce('due')
  end
end

local spelled, spelling
local function schedule(id, due)
  if due ~= spelled then
    spelled, spelling = due, int(due)
  end
  if due < soonest then
    soonest = due
  end
  add(WAITING, spelling, id)
end

-- decode returns a record's fields. The state of a damaged one is '!'.
local function decode(text)
  local state, token, attempt, due, early, reason = match(text, '^([wprncxd]) (%d+) (%d+) (%-?%d+) ([01]) (.*)$')
  if not state or #token > 18 or #attempt > 9 or #due > 18 then
    return {state = '!'}
  end
  return {state = state, token = tonumber(token), attempt = tonumber(attempt), due = tonumber(due), early = early, reason = reason}
end

local function encode(r)
  return format('%s %d %d %d %s ', r.state, r.token, r.attempt, r.due, r.early) .. r.reason
end

local function store(id, r)
  add(RECORDS, id, encode(r))
end

-- spot returns a parked task's member of the parked set, which sorts by group
-- and then by due time. Its record holds the group in place of a token.
local function spot(id, r)
  return format('%015d%018d', r.token, math.max(r.due, 0)) .. id
end

-- restart makes a task wait as if it were new.
local function restart(id, due, early)
  if early == '1' then
    store(id, {state = 'w', token = 0, attempt = 0, due = due, early = early, reason = ''})
  else
    remove(RECORDS, id)
  end
  schedule(id, due)
end

-- fitting returns how many of the ids have payloads that fit in one reply.
local function fitting(ids)
  if largest * #ids > MAX_BYTES then
    local bytes = 0
    for i, id in ipairs(ids) do
      bytes = bytes + read('HSTRLEN', PAYLOADS, id)
      if bytes > MAX_BYTES and i > 1 then
        return i - 1
      end
    end
  end
  return #ids
end

-- eachDead takes the ids out of the dead set, and calls fn for each dead task.
-- One with a damaged record goes to the back instead, to block no others.
local function eachDead(ids, fn)
  if #ids == 0 then
    return
  end
  for i, text in ipairs(read('HMGET', RECORDS, unpack(ids))) do
    local state = text and decode(text).state
    if state == '!' then
      add(DEAD, int(now), ids[i])
    else
      remove(DEAD, ids[i])
      if state == 'd' then
        fn(ids[i])
      end
    end
  end
  flush()
end

-- serve is once, with a first byte in the reply: '?' if the queue has yet to
-- be entered in the index, and '.' otherwise.
local function serve(apply, expand)
  return once(function()
    local reply = apply()
    return (version and not listed and '?' or '.') .. reply
  end, expand)
end
