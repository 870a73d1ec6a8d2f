-- What can become of a task in a step, and how the caller is told.

local SNOOZED_TOO_LONG = 'it was snoozed until its next slot or later'
local SUCCESSES = {[''] = true, ack = true, stop = true}

local extra, extras = {}, 0

local function addToReply(id, text, payload)
  extra[extras + 1], extra[extras + 2], extra[extras + 3] = id, text, payload
  extras = extras + 3
end

local function succeed(id, r)
  if keepDone == 0 then
    delete(id, r)
    return
  end
  upgrade()
  r.phase, r.fields = 'k', withField(withField(r.fields, 'p', nil), 'e', int(now + keepDone))
  store(id, r)
  add(DONE, int(now + keepDone), id)
end

-- refund takes back the attempt that a claim has spent.
local function refund(r)
  if r.reason == RESERVED then
    r.reason = LAPSED
  else
    r.attempt = max(r.attempt - 1, 0)
  end
end

local function markDead(id, r, reason)
  r.phase, r.reason = 'd', reason
  add(DEAD, int(now), id)
  store(id, r)
end

-- markDeadAndTell is for a task that no worker holds.
local function markDeadAndTell(id, r, reason)
  r.token = base
  add(META, 'token', int(base))
  markDead(id, r, reason)
  addToReply(id, encode(r), '')
end

-- supersede ends a run whose task was cancelled or replaced meanwhile. A new version
-- that was kept waiting by that run keeps its token, which spares it MaxLateness.
local function supersede(id, r, heldUntil)
  if r.phase == 'c' then
    remove(RECORDS, id)
  elseif maxLateness > 0 and r.due < heldUntil and now - heldUntil <= maxLateness and not r.schedule then
    r.attempt = 0
    requeue(id, r, r.due)
  else
    restart(id, r, r.due)
  end
end
