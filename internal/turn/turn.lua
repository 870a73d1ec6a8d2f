-- What rate.lua, quota.lua and swap.lua share. record.lua describes a record.
--
-- ARGV    the lease TTL, then each verb and its arguments
-- KEYS    each verb's keys
-- Reply   a line for each verb, whose first character says what happened:
--           +  done          =  the record follows    -  not before this time
--           #  held until    x  not your lease        !  Redis is full
--           ?  unreadable, and left alone             &  so is the annex
--         If a clock was wrong, "@<the time of writing> " comes before it.

local leaseTTL = tonumber(ARGV[FIRST_ARG])

-- serialAfter returns the next revision or token. It follows the clock, so that it rises
-- even when the record that held the last one is lost.
local function serialAfter(last)
  return math.max(last + 1, now)
end

-- unreadable answers with the start of a value, or of the error from reading it.
local function unreadable(record)
  local text = failed(record) and record.err or record
  return '?' .. string.gsub(string.sub(text, 1, 32), '\n', ' ')
end
