-- The schedule in a repeating task's record, as schedule.go describes it. Go works
-- out the slots. The scripts keep them, and apply Until and the jitter.
--
-- A schedule is a table of what the field r holds. Its `fields` are a draft of the
-- record's other fields, which are set from it when the task is stored.

local api = {} -- what the other files get from schedules()

local function scheduleOf(r)
  r.schedule.fields = r.fields
  return r.schedule
end

local function set(s, name, value)
  s.fields = withField(s.fields, name, value)
end

-- timesIn returns the two times in a field, or nil.
local function timesIn(s, name)
  local value = field(s.fields, name)
  if not value then
    return nil, nil
  end
  local a, b = match(value, '^(%d+):(%d+)$')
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
    s.fields = string.gsub(s.fields, ',[bqnmko]=[^,]*', '')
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
  local earlier = field(s.fields, 'h')
  if earlier then
    earlier = string.gsub(earlier, '%d+:(%d+):[^|]*|', function(last)
      return tonumber(last) < slot and '' or nil
    end)
    set(s, 'h', earlier ~= '' and earlier or nil)
  end
end

-- drop takes a task's schedule away, and the fields that go with it.
function api.drop(r)
  r.schedule = nil
  r.fields = string.gsub(r.fields, ',[jcahxzbqnmko]=[^,]*', '')
end
