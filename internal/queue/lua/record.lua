-- Records, as record.go describes them.

-- These reasons are also marks, which format 1 has no other place for. A task is
-- reserved when it is claimed for an attempt that does not count until it begins.
local LAPSED = 'the lease lapsed: the worker died, stalled or lost Redis'
local RESERVED = 'the lease lapsed, and it waits to make its last attempt alone'

local SCHEDULE = '^(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(.*)$' -- the field r

-- field returns the value of a field, or nil.
local function field(fields, name)
  return fields ~= '' and match(fields, ',' .. name .. '=([^,]*)') or nil
end

-- withField returns the fields with one of them set, or for nil without it.
local function withField(fields, name, value)
  if fields ~= '' then
    fields = string.gsub(fields, ',' .. name .. '=[^,]*', '')
  end
  return value and fields .. ',' .. name .. '=' .. value or fields
end

local function repeats(r)
  return r.fields ~= '' and string.find(r.fields, ',r=', 1, true) ~= nil
end

local function isSchedule(value)
  local a, b, c, d, e, f, g, h = match(value, SCHEDULE)
  return a ~= nil and max(#a, #b, #c, #d, #e, #f, #g, #h) <= 18
end

-- decode returns a record's parts. The phase of one that cannot be read is '!'.
local function decode(text)
  local phase, token, attempt, due, early, fields, reason =
    match(text, '^([wprncxdk]) (%d+) (%d+) (%-?%d+) ([01])([^ ]*) (.*)$')
  if not phase or #token > 18 or #attempt > 9 or #due > 18 then
    return {phase = '!'}
  elseif fields ~= '' and string.gsub(fields, ',[a-z]+=[^,]*', '') ~= '' then
    return {phase = '!'}
  end
  local r = {
    phase = phase, token = tonumber(token), attempt = tonumber(attempt), due = tonumber(due),
    early = early, fields = fields, reason = reason,
  }
  return repeats(r) and not isSchedule(field(fields, 'r')) and {phase = '!'} or r
end

local function encode(r)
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
