-- The record of one press of a button: "?<request>" while a request carries it out,
-- and then "=<notice>", or "!" if its result is not known.
--
-- KEYS   the record
-- ARGV   what it must hold to be changed, and what it is to hold; "" is no record
-- Reply  what it holds afterwards

local KEPT_MS = 60000
local key, expected, wanted = KEYS[FIRST_KEY], ARGV[FIRST_ARG], ARGV[FIRST_ARG + 1]

local held = call('GET', key) or ''
if held ~= expected or held == wanted then
  return answer(held)
end
call('DEL', key) -- after a removal, a full Redis lets the script write
if wanted ~= '' then
  call('SET', key, wanted, 'PX', int(KEPT_MS))
end
return answer(wanted)
