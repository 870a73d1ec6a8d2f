-- Records, as record.go describes them.

-- These reasons are also marks, which format 1 has no other place for. A task is
-- reserved when it is claimed for an attempt that does not count until it begins.
local LAPSED = 'the lease lapsed: the worker died, stalled or lost Redis'
local RESERVED = 'the lease lapsed, and it waits to make its last attempt alone'

-- cutSchedule returns the schedule that some fields start with, or nil, and the others.
local function cutSchedule(fields)
  local slot, first, written, delay, ends, previous, succeeded, givenUp, rule, others =
    match(fields, '^,r=(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):([^,]*)(.*)$')
  if not slot or max(#slot, #first, #written, #delay, #ends, #previous, #succeeded, #givenUp) > 18 then
    return nil, fields
  end
  local s = {
    slot = tonumber(slot), first = tonumber(first), written = tonumber(written), delay = tonumber(delay),
    ends = ends, previous = tonumber(previous), succeeded = tonumber(succeeded), givenUp = tonumber(givenUp),
    rule = rule, fields = others,
  }
  if max(s.slot, s.first, s.written, s.delay, tonumber(ends), s.previous, s.succeeded, s.givenUp) + 0.0 >= 4e17 then
    return nil, fields
  end
  return s, others
end

-- decode returns a record's parts. The phase of one that cannot be read is '!'. Only a
-- repeating task has a schedule, which is then no part of its fields.
local function decode(text)
  local phase, token, attempt, due, early, fields, reason =
    match(text, '^([wprncxdk]) (%d+) (%d+) (%-?%d+) ([01])([^ ]*) (.*)$')
  if not phase or #token > 18 or #attempt > 9 or #due > 18 then
    return {phase = '!'}
  end
  local schedule
  if fields ~= '' then
    schedule, fields = cutSchedule(fields)
  end
  if fields ~= '' and (string.gsub(fields, ',[a-z]+=[^,]*', '') ~= '' or string.find(fields, ',r=', 1, true)) then
    return {phase = '!'}
  end
  return {
    phase = phase, token = tonumber(token), attempt = tonumber(attempt), due = tonumber(due),
    early = early, fields = fields, reason = reason, schedule = schedule,
  }
end

local function encode(r)
  local s = r.schedule
  if s then
    return format('%s %d %d %d %s,r=%d:%d:%d:%d:%s:%d:%d:%d:', r.phase, r.token, r.attempt, r.due, r.early,
      s.slot, s.first, s.written, s.delay, s.ends, s.previous, s.succeeded, s.givenUp) .. s.rule .. r.fields .. ' ' .. r.reason
  end
  return format('%s %d %d %d %s', r.phase, r.token, r.attempt, r.due, r.early) .. r.fields .. ' ' .. r.reason
end

-- newRecord returns what a task without a record stands for.
local function newRecord(due)
  return {phase = 'w', token = 0, attempt = 0, due = due or 0, early = '0', fields = '', reason = ''}
end

-- held reports whether a run holds the task's id.
local function held(r)
  return r.phase == 'r' or r.phase == 'n' or r.phase == 'c' or r.phase == 'x'
end
