-- What rate.lua and swap.lua share. A turn record is one string:
--
--   1 <revision> <token> <held until> <body>
--
-- 1 is the format. Times are microseconds, and "held until" is 0 once the lease
-- is freed.
--
-- ARGV    the lease TTL, then each verb and its arguments
-- KEYS    each verb's keys
-- Reply   a line for each verb, whose first character says what happened:
--           +  done          =  the record follows    -  not before this time
--           #  held until    x  not your lease        !  Redis is full
--           ?  unreadable, and left alone

local match, max = string.match, math.max
local lease = tonumber(ARGV[FIRST_ARG])

-- A revision or token rises even when the record that held the last one is lost.
local function after(last)
  return max(last + 1, now)
end

-- unreadable answers with the start of a value, or of the error from reading it.
local function unreadable(record)
  return '?' .. string.gsub(string.sub(failed(record) and record.err or record, 1, 32), '\n', ' ')
end
