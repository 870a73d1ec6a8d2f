-- The schedule in a repeating task's record, as schedule.go describes it. Go works
-- out the slots. The scripts keep them, and apply Until and the jitter.
--
-- A schedule is a table of what the field r holds, and `fields`, the record's others.

local api = {}

local function scheduleIn(fields)
  local before, value, after = match(fields, '^(.-),r=([^,]*)(.*)$')
  local slot, first, written, delay, ends, previous, succeeded, givenUp, rule = match(value, SCHEDULE)
  return {
    slot = tonumber(slot), first = tonumber(first), written = tonumber(written), delay = tonumber(delay),
    ends = ends, previous = tonumber(previous), succeeded = tonumber(succeeded), givenUp = tonumber(givenUp),
    rule = rule, fields = before .. after,
  }
end

local function fieldsOf(s)
  return format(',r=%d:%d:%d:%d:%s:%d:%d:%d:', s.slot, s.first, s.written, s.delay, s.ends, s.previous, s.succeeded, s.givenUp) ..
    s.rule .. s.fields
end

local function set(s, name, value)
  s.fields = withField(s.fields, name, value)
end

-- timesIn returns the two times in a field, or nil.
local function timesIn(s, name)
  local a, b = match(field(s.fields, name) or '', '^(%d+):(%d+)$')
  if a and #a <= 18 and #b <= 18 then
    return tonumber(a), tonumber(b)
  end
  return nil, nil
end

local function setTimes(s, name, a, b)
  set(s, name, format('%d:%d', a, b))
end

-- forgetRun drops the fields that speak of one claim.
local function forgetRun(s)
  if s.fields ~= '' then
    s.fields = string.gsub(s.fields, ',[bqmko]=[^,]*', '')
  end
end

local function isPastTheEnd(s, slot)
  return s.ends ~= '0' and slot > tonumber(s.ends)
end

local function dueOf(s)
  return field(s.fields, 'x') and s.slot or s.slot + s.delay
end

-- wasWrittenAhead reports whether the clock has stepped back since the schedule was
-- written, or since its slot began.
local function wasWrittenAhead(s, begun)
  return max(s.written, begun and s.slot or 0) > now + CLOCK_TOLERANCE
end

-- nextLook is dueOf, but has a worker look at once at what a wrong clock may have set.
local function nextLook(s)
  return wasWrittenAhead(s) and min(dueOf(s), now) or dueOf(s)
end

-- moveTo makes another slot the one to run, and drops the earlier rules that end before it.
local function moveTo(s, slot)
  s.slot = slot
  if s.fields == '' then
    return
  end
  set(s, 'x', nil)
  local earlier = string.gsub(field(s.fields, 'h') or '', '%d+:(%d+):[^|]*|', function(last)
    return tonumber(last) < slot and '' or nil
  end)
  set(s, 'h', earlier ~= '' and earlier or nil)
end

-- withoutSchedule returns the fields that a task keeps when its schedule is gone.
function api.withoutSchedule(fields)
  return (string.gsub(fields, ',[rjcahxzbqmko]=[^,]*', ''))
end
