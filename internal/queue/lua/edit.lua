-- Creates, replaces, moves and cancels tasks.
--
-- ARGV    the size of the largest payload; "plain" if all are puts without options;
--         then sections: a verb, a count, each task's id and payload, and for each
--         "<due><options>". A due time "+n" is from now. The options are spelled as
--         fields: l (lane) and m (MaxWait). Only a put section may name an id twice.
-- Reply   a byte for each task, saying what it was before: w waiting, r running,
--         d dead, k done, ! damaged, - nothing (or, for a put, not looked up); or F
--         if Redis is full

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

-- replace starts a new version of a task, with the given fields. If a run holds the
-- id, the new version stays in the record until that run ends.
local function replace(id, r, due, early, fields)
  if not r and early == '0' and fields == '' then
    schedule(id, due)
    return
  end
  r = r or newRecord()
  if held(r) then
    r.phase = (r.phase == 'c' or r.phase == 'x') and 'x' or 'n'
    r.due, r.early, r.fields, r.reason = due, early, fields, ''
    store(id, r)
  else
    unlist(id, r)
    r.early, r.fields = early, fields
    restart(id, r, due)
  end
end

local function put(id, r, payload, when)
  local due, options = readWhen(when)
  local fields, maxWait = r and withField(r.fields, 'e', nil) or '', field(options, 'm')
  if options ~= '' then
    upgrade()
  end
  fields = withField(fields, 'l', field(options, 'l'))
  if maxWait then
    local since = min(tonumber(field(fields, 'w') or now) or now, now)
    fields = withField(fields, 'w', int(since))
    due = min(due, since + tonumber(maxWait))
  end
  add(PAYLOADS, id, payload)
  replace(id, r, due, '0', fields)
end

-- change applies a verb to a task that exists.
local function change(verb, id, r, was, when)
  local fields = r and r.fields or ''
  if verb == 'cancel' then
    cancel(id, r or newRecord())
  elseif verb == 'reset' then
    replace(id, r, readWhen(when), '0', withField(fields, 'w', nil))
  elseif verb == 'revive' and was == 'd' or verb == 'retry' and was ~= 'r' then
    replace(id, r, now, r and r.early or '0', fields)
  elseif verb == 'expedite' and not (r and r.phase == 'r') then
    replace(id, r, now, '1', fields)
  end
end

-- loadLanes reads in one command the lanes that a section's options name.
local function loadLanes(firstWhen, count)
  local names = {}
  for i = 1, count do
    names[i] = match(ARGV[firstWhen + i - 1], ',l=([^,]*)') or false
  end
  lanes.load(names)
end

-- putNewInLanes is the shortcut for puts of different tasks that have no record, and
-- a lane as their only option. It returns whether they are such.
local function putNewInLanes(ids, stored, firstPair)
  local firstWhen, names, dues, records, seen = firstPair + 2 * #ids, {}, {}, {}, {}
  for i, id in ipairs(ids) do
    local plus, time, name = match(ARGV[firstWhen + i - 1], '^(%+?)(%-?%d+),l=([^,]*)$')
    if stored[i] or seen[id] or not name then
      return false
    end
    local due = tonumber(time)
    if plus == '+' then
      due = now + due
      time = int(due)
    end
    seen[id], names[i], dues[i] = true, name, due
    records[2 * i - 1], records[2 * i] = id, 'w 0 0 ' .. time .. ' 0,l=' .. name .. ' '
  end
  lanes.scheduleAll(names, ids, dues)
  additions[PAYLOADS], additions[RECORDS] = {unpack(ARGV, firstPair, firstWhen - 1)}, records
  if read('ZCARD', WAITING) > 0 then
    removals[WAITING] = ids -- in case some wait there
  end
  return true
end

-- editEach returns an answer for each task.
local function editEach(verb, ids, records, firstPair)
  local count = #ids
  local firstWhen = firstPair + 2 * count
  local scores = verb ~= 'put' and read('ZMSCORE', WAITING, unpack(ids)) or {}
  local creates = verb == 'put' or verb == 'add'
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
    elseif verb == 'put' and was ~= '!' or verb == 'add' and (was == '-' or was == 'd') then
      if writing() then
        put(id, r, ARGV[firstPair + 2 * i - 1], when)
      else
        was = 'F'
      end
    elseif not creates and (was == 'w' or was == 'r' or was == 'd') then
      change(verb, id, r, was, when)
    end
    answered[id] = was
  end
  for i, id in ipairs(ids) do
    answers[i] = answered[id]
  end
  return concat(answers)
end

local function section(verb, firstPair, count, isOnly)
  local ids = {}
  for i = 1, count do
    ids[i] = ARGV[firstPair + 2 * i - 2]
  end
  local records, answers = valuesOf(RECORDS, ids), nil
  if SHORTCUTS and isOnly and verb == 'put' and lanes and writing() and putNewInLanes(ids, records, firstPair) then
    answers = string.rep('-', count)
  else
    answers = editEach(verb, ids, records, firstPair)
  end
  if additions[PAYLOADS] and tonumber(ARGV[ARG]) > largest then
    add(META, 'largest', ARGV[ARG])
  end
  flush()
  return answers
end

return serve(function()
  local answers, at = {}, ARG + 2
  while ARGV[at] do
    local verb, count = ARGV[at], tonumber(ARGV[at + 1])
    local following = at + 2 + 3 * count
    answers[#answers + 1] = section(verb, at + 2, count, #answers == 0 and not ARGV[following])
    at = following
  end
  return concat(answers)
end)
