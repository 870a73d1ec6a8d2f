-- The start of the script that ends runs and claims tasks; step.lua is its end.
--
-- ARGV    most attempts, most lateness, how long the dead and the done are kept
--         (0: no limit; the done not at all), and the store's lease;
--         a cursor for mend, or nothing; a label for tellCrowd, or nothing;
--         a count, the ids of so many ended runs, and for each "r <token> " if it
--         succeeded, or else "r <token> <verb>[ <delay> <text>]", with "@" before the
--         verb if the task may repeat, and then its next slot if that is known;
--         then pairs of a lease and how many tasks to claim with it
-- Reply   "<answers> <base> <claimed> <now> <wake> <clock ahead> <mend's cursor>".
--         ending.go lists the answers, one for each ended run. The nth task claimed
--         has the token base+n. Wake is when to look again, or 0.
-- Extra   id, record and payload of each task claimed; and the same, without a
--         payload, of each that died here or is damaged. A "~" before a record
--         says that its payload is withheld.

local maxAttempts, maxLateness = tonumber(ARGV[ARG]), tonumber(ARGV[ARG + 1])
local keepDead, keepDone, leaseTTL = tonumber(ARGV[ARG + 2]), tonumber(ARGV[ARG + 3]), ARGV[ARG + 4]
local mendCursor, crowdLabel = ARGV[ARG + 5], ARGV[ARG + 6]
local ENDED, FIRST_ID = tonumber(ARGV[ARG + 7]), ARG + 8
local FIRST_ENDING = FIRST_ID + ENDED
local FIRST_LEASE = FIRST_ENDING + ENDED

local CLAIM_BYTES = 4194304 -- of payloads in one reply

-- Tokens follow the clock, so they still rise after the meta hash is lost.
-- No server claims a task a microsecond, so they cannot run away from it.
local base = math.max(now, lastToken + 1)

-- firstRecord returns the record of a plain task's first attempt. Its due time is a
-- score, whose text will mostly do as it is.
local function firstRecord(token, due)
  if type(due) == 'number' or string.find(due, 'e', 1, true) then
    return format('r %d 1 %d 0 ', token, score(due))
  end
  return format('r %d 1 %s 0 ', token, due)
end

-- writeAsTable adds the first n arguments of a list to a hash or a sorted set.
--
-- Redis keeps a small one as a list that every command searches, which slows a busy
-- queue by a fifth. One long member, too long to be an id, makes it a hash table for as
-- long as the key lasts.
local function writeAsTable(command, key, list, n)
  if n < 24 then
    call(command, key, unpack(list, 1, n))
    return
  end
  local long = string.rep('--------------------------------', 17)
  if command == 'HSET' then
    call('HSET', key, long, '', unpack(list, 1, n))
    call('HDEL', key, long)
  else
    call('ZADD', key, '0', long, unpack(list, 1, n))
    call('ZREM', key, long)
  end
end
