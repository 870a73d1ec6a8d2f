-- What can become of a task in a step, and how the caller is told.

-- These reasons are also marks, which format 1 has no other place for. A task is
-- reserved when it is claimed for an attempt that does not count until it begins.
local LAPSED = 'the lease lapsed: the worker died, stalled or lost Redis'
local RESERVED = 'the lease lapsed, and it waits to make its last attempt alone'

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
