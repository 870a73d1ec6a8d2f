-- Records, and writes in bulk, for the scripts that change tasks.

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
  local sooner = additions[WAITING] and soonest < head(WAITING) or additions[DEAD] and head(DEAD) == NEVER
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
  -- Workers sleep until the first waiting task is due, or the first dead one
  -- expires, so only a new head is news.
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

-- eachDead takes the ids out of the dead set, and calls fn with each dead task
-- and its record. One that is damaged goes to the back instead, to block no others.
local function eachDead(ids, fn)
  if #ids == 0 then
    return
  end
  for i, text in ipairs(read('HMGET', RECORDS, unpack(ids))) do
    local r = text and decode(text) or {}
    if r.state == '!' then
      add(DEAD, int(now), ids[i])
    else
      remove(DEAD, ids[i])
      if r.state == 'd' then
        fn(ids[i], r)
      end
    end
  end
  flush()
end
