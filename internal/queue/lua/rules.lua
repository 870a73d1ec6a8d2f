-- The start of the script that ends runs and claims tasks; step.lua is its end.
--
-- ARGV    most attempts, most lateness, how long the dead and the done are kept
--         (0: no limit; the done not at all), and the store's lease;
--         a cursor for mend, or nothing; a label for tellCrowd, or nothing;
--         a count, the ids of so many ended runs, and for each "r <token> " if it
--         succeeded, or else "r <token> <verb>[ <delay> <text>]";
--         then pairs of a lease and how many tasks to claim with it
-- Reply   "<answers> <base> <claimed> <now> <wake> <clock step> <mend's cursor>".
--         An answer for each ended run is k recorded, s superseded, - not the
--         holder, or ! damaged. The nth task claimed has the token base+n. Wake is
--         when to look again, or 0.
-- Extra   id, record and payload of each task claimed; and the same, without a
--         payload, of each that died here or is damaged. A "~" before a record
--         says that its payload is withheld.

local maxAttempts, maxLateness = tonumber(ARGV[ARG]), tonumber(ARGV[ARG + 1])
local keepDead, keepDone, leaseTTL = tonumber(ARGV[ARG + 2]), tonumber(ARGV[ARG + 3]), ARGV[ARG + 4]
local mendCursor, crowdLabel = ARGV[ARG + 5], ARGV[ARG + 6]
local ENDED, FIRST_ID = tonumber(ARGV[ARG + 7]), ARG + 8
local FIRST_ENDING = FIRST_ID + ENDED
local FIRST_LEASE = FIRST_ENDING + ENDED

-- These reasons are also marks, which format 1 has no other place for. A task is
-- reserved when it is claimed for an attempt that does not count until it begins.
local LAPSED = 'the lease lapsed: the worker died, stalled or lost Redis'
local RESERVED = 'the lease lapsed, and it waits to make its last attempt alone'

-- Tokens follow the clock, so they still rise after the meta hash is lost.
-- No server claims a task a microsecond, so they cannot run away from it.
local base = max(now, lastToken + 1)
local extra, extras = {}, 0

local function tell(id, text, payload)
  extra[extras + 1], extra[extras + 2], extra[extras + 3] = id, text, payload
  extras = extras + 3
end

local function bury(id, r, reason)
  r.phase, r.reason = 'd', reason
  add(DEAD, int(now), id)
  store(id, r)
end

-- condemn buries a task that no worker holds, and tells the caller.
local function condemn(id, r, reason)
  r.token = base
  add(META, 'token', int(base))
  bury(id, r, reason)
  tell(id, encode(r), '')
end

-- supersede ends a run whose task was cancelled or replaced meanwhile. A new version
-- that was kept waiting by that run keeps its token, which spares it MaxLateness.
local function supersede(id, r, heldUntil)
  if r.phase == 'c' then
    remove(RECORDS, id)
  elseif maxLateness > 0 and r.due < heldUntil and now - heldUntil <= maxLateness then
    r.attempt = 0
    requeue(id, r, r.due)
  else
    restart(id, r, r.due)
  end
end
