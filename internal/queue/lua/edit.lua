-- Creates, replaces, moves and cancels tasks.
--
-- ARGV    the size of the largest payload; the kind of puts, as putsKind in edit_call.go
--         gives it; the earliest due time that is not from now, or empty; then sections:
--         a verb, a count, each task's id and payload, and for each "<due><options>". A
--         due time "+n" is from now. The options are spelled as fields, of which m is
--         MaxWait. Only a put section may name an id twice.
-- Reply   a byte for each task, saying what it was before: w waiting, r running,
--         d dead, k done, ! damaged, - nothing (or, for a put, not looked up); or why
--         it stays so: F Redis is full, R it repeats and the put does not, ? its
--         schedule is no longer the one that the caller saw

-- The verbs that create tasks, and whether they replace one that is there.
local REPLACES = {put = true, putRepeating = true, add = false, addRepeating = false}

local STATES = {w = 'w', p = 'w', r = 'r', n = 'r', x = 'r', c = '-', d = 'd', k = 'k', ['!'] = '!'}

local function stateOf(r, waits)
  if not r then
    return waits and 'w' or '-'
  elseif r.phase == 'k' and (tonumber(field(r.fields, 'e') or 0) or 0) <= now then
    return '-'
  end
  return STATES[r.phase]
end

-- readWhen returns a due time and the options.
local function readWhen(text)
  local plus, time, options = match(text, '^(%+?)([^,]*)(.*)$')
  return (plus == '+' and now or 0) + tonumber(time), options
end

local function put(id, r, payload, when)
  local due, options = readWhen(when)
  if r and r.schedule then
    removeRepeating(id)
    schedules().drop(r)
  end
  local fields, maxWait = r and withField(r.fields, 'e', nil) or '', field(options, 'm')
  if options ~= '' then
    upgrade()
  end
  fields = withField(withField(fields, 'l', field(options, 'l')), 't', field(options, 't'))
  if field(options, 'p') then
    fields = withField(fields, 'p', '1')
  end
  if maxWait then
    local since = min(tonumber(field(fields, 'w') or now) or now, now)
    fields = withField(fields, 'w', int(since))
    due = min(due, since + tonumber(maxWait))
  end
  add(PAYLOADS, id, payload)
  replace(id, r, due, '0', fields)
end

-- create applies a verb of REPLACES, and returns the answer.
local function create(verb, id, r, was, payload, when)
  if was == '!' or not REPLACES[verb] and was ~= '-' and was ~= 'd' then
    return was
  elseif not writing() then
    return 'F'
  elseif verb == 'putRepeating' or verb == 'addRepeating' then
    upgrade()
    schedules().put(id, r, was, payload, select(2, readWhen(when)))
  elseif (was == 'w' or was == 'r') and r and r.schedule then
    return 'R'
  else
    put(id, r, payload, when)
  end
  return was
end

-- change applies a verb to a task that exists, and returns the answer.
local function change(verb, id, r, was, when)
  local startsNow = verb == 'revive' and was == 'd' or verb == 'retry' and was ~= 'r' or verb == 'expedite' and r.phase ~= 'r'
  if verb == 'cancel' then
    cancel(id, r)
  elseif verb == 'pause' then
    upgrade()
    refile(id, r, withField(r.fields, 'p', '1'), r.due)
  elseif verb == 'resume' and isPaused(r) and r.schedule then
    return schedules().resume(id, r, readWhen(when)) and was or '?'
  elseif verb == 'resume' and isPaused(r) then
    refile(id, r, withField(r.fields, 'p', nil), r.due)
  elseif (verb == 'reset' or startsNow) and r.schedule then
    schedules().reset(id, r, (readWhen(when)), startsNow)
  elseif verb == 'reset' then
    replace(id, r, readWhen(when), '0', withField(r.fields, 'w', nil))
  elseif startsNow then
    replace(id, r, now, verb == 'expedite' and '1' or r.early, r.fields)
  end
  return was
end

-- loadLanes reads in one command the lanes that a section's options name.
local function loadLanes(firstWhen, count)
  local names = {}
  for i = 1, count do
    names[i] = match(ARGV[firstWhen + i - 1], ',l=([^,]*)') or false
  end
  lanes.load(names)
end

-- editEach returns an answer for each task.
local function editEach(verb, ids, records, firstPair)
  local count = #ids
  local firstWhen = firstPair + 2 * count
  local scores = verb ~= 'put' and read('ZMSCORE', WAITING, unpack(ids)) or {}
  local creates = REPLACES[verb] ~= nil
  if creates and lanes then
    loadLanes(firstWhen, count)
  end

  -- Of two puts of one id the later stands, so they are taken from the back.
  local answers, answered = {}, {}
  for i = count, 1, -1 do
    local id, when = ids[i], ARGV[firstWhen + i - 1]
    local r = records[i] and decode(records[i])
    local was = stateOf(r, scores[i])
    if answered[id] then
      was = answered[id]
    elseif creates then
      was = create(verb, id, r, was, ARGV[firstPair + 2 * i - 1], when)
    elseif was == 'w' or was == 'r' or was == 'd' then
      was = change(verb, id, r or newRecord(score(scores[i])), was, when)
    end
    answered[id] = was
  end
  for i, id in ipairs(ids) do
    answers[i] = answered[id]
  end
  return concat(answers)
end

local function section(verb, firstPair, count)
  local ids = {}
  for i = 1, count do
    ids[i] = ARGV[firstPair + 2 * i - 2]
  end
  local answers = editEach(verb, ids, valuesOf(RECORDS, ids), firstPair)
  if additions[PAYLOADS] and tonumber(ARGV[ARG]) > largest then
    add(META, 'largest', ARGV[ARG])
  end
  flush()
  return answers
end

return changeOnce(function()
  local answers, at = {}, ARG + 3
  while ARGV[at] do
    local verb, count = ARGV[at], tonumber(ARGV[at + 1])
    local following = at + 2 + 3 * count
    answers[#answers + 1] = section(verb, at + 2, count)
    at = following
  end
  return concat(answers)
end)
