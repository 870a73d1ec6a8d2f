-- The start of every queue script: the stored layout.
--
-- KEYS  meta      hash; see below
--       payloads  hash: id to payload
--       records   hash: id to record (record.lua); a new task with no lane has none
--       waiting   sorted set: the waiting tasks that have no lane, by due time
--       running   sorted set: ids, by the end of the lease
--       dead      sorted set: ids, by time of death
--       parked    sorted set: waiting tasks that format 1 set aside; see parkedMember
--     A busy caller leaves out the rest while the queue has format 1:
--       stuck     hash: id to the token and attempt of a run that is stuck, or once was
--       done      sorted set: the finished tasks that are kept, by until when
--       laned, order, lanes, ready, resting, oldest, places, idle: see gates.lua, listing.lua and lanes.lua
--       repeating sorted set with equal scores: the ids of the repeating tasks, each
--                 after a 0 if it is failing, or else a 1
-- ARGV  the channel that workers listen on
--
-- meta  format    1, or 2 from the first use of what format 1 cannot hold
--       token     the last one given out
--       listed    it has been entered in the index
--       largest   payload so far
--       paused
--       clock     when it was last written, to a second; a put need not set it
--       unplaced  see mend
--       damaged   the id of the last task that was set aside as unreadable
--       recheck   a cursor in repeating, while schedules are checked after a wrong clock
--       awaited   the time that schedules wait for, since the clock has stepped back from it
--       and in format 2 what gates.lua lists
--
-- Times are in microseconds.

local META, PAYLOADS, RECORDS, WAITING, RUNNING, DEAD, PARKED,
  STUCK, DONE, LANED, ORDER, LANES, READY, RESTING, OLDEST, RUN_LANES, IDLE, REPEATING = unpack(KEYS, FIRST_KEY)
local CHANNEL, ARG = ARGV[FIRST_ARG], FIRST_ARG + 1

local meta = call('HMGET', META, 'format', 'token', 'listed', 'largest', 'paused', 'clock', 'recheck')
local version, listed, paused, recheckCursor = meta[1], meta[3], meta[5], meta[7]
local storedVersion = version
local lastToken, largest = tonumber(meta[2] or 0), tonumber(meta[4] or 0)
local clock = tonumber(meta[6] or meta[2] or 0)
if version and version ~= '1' and version ~= '2' then
  return redis.error_reply('UNREADABLE it is stored in format ' .. (string.match(version, '^%d+$') or '?') ..
    ', and this version reads formats 1 and 2')
elseif not (lastToken and largest and clock) then
  return redis.error_reply('UNREADABLE its meta hash is damaged')
end

-- score reads a score, which some servers give as a number. The embedded store
-- cannot read its own "2e+15".
local function score(text)
  return tonumber(text) or tonumber((string.gsub(text, 'e', '.0e')))
end

-- listWithRoom returns an empty list, which takes so many items faster than one that grows.
local function listWithRoom(length)
  return {unpack({}, 1, length)}
end

-- wakeWorkers says that a task may start sooner than they know, and to how many.
local function wakeWorkers()
  local listeners = pcall('PUBSUB', 'NUMSUB', CHANNEL)
  publish(CHANNEL, 'due ' .. (type(listeners) == 'table' and listeners[2] or 0))
end

-- status is the start of the reply of a script that writes: the format, and then
-- "?" if the queue has yet to be entered in the index, or else ".".
local function status()
  return (version or '1') .. (version and not listed and '?' or '.')
end
