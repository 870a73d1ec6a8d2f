-- The start of every queue script: the stored layout, and how to read it.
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
local STEP = 256 -- tasks that one call reaps, sweeps or revives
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

-- score reads a score, which some servers give as a number. The embedded store
-- cannot read its own "2e+15".
local function score(text)
  return tonumber(text) or tonumber((string.gsub(text, 'e', '.0e')))
end

-- head returns the lowest score in a sorted set, or NEVER.
local function head(key)
  local text = read('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  return text and score(text) or NEVER
end

-- spell returns whole numbers with spaces between.
local function spell(numbers)
  for i, n in ipairs(numbers) do
    numbers[i] = int(n)
  end
  return concat(numbers, ' ')
end

-- fitting returns how many of the ids have payloads that fit in so many bytes,
-- and at least one.
local function fitting(ids, most)
  if largest * #ids > most then
    local bytes = 0
    for i, id in ipairs(ids) do
      bytes = bytes + read('HSTRLEN', PAYLOADS, id)
      if bytes > most and i > 1 then
        return i - 1
      end
    end
  end
  return #ids
end
