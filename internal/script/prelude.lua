-- The start of every script. The script's own keys and arguments begin at
-- FIRST_KEY and FIRST_ARG, and it ends with `return answer(...)`, or after
-- once.lua with `return once(...)`.
--
-- Result  {now, reply, extra, denied, replication}, as far as there is any:
--           now          Redis's clock
--           reply        a string
--           extra        an array of strings
--           denied       why a PUBLISH was refused
--           replication  the answer to INFO replication, or its error
--
-- Scripts run on Lua 5.1 and 5.4, and on the embedded store's own Lua.

local FIRST_KEY, FIRST_ARG = 1, 1
local call, pcall, format, unpack = redis.call, redis.pcall, string.format, table.unpack or unpack

-- Redis's clock, in microseconds.
local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- A time of writing that lies further ahead than this was read off a wrong clock.
local CLOCK_TOLERANCE = 60000000

-- int spells a whole number in full. Lua's own spelling loses digits.
local function int(n)
  return format('%d', n)
end

-- failed tells an error from any other result of pcall.
local function failed(result)
  return type(result) == 'table' and result.err ~= nil
end

-- publish wakes those who listen. An ACL may forbid it, and the script goes on.
local denied
local function publish(channel, message)
  local result = pcall('PUBLISH', channel, message)
  if failed(result) then
    denied = result.err
  end
end

local function answer(reply, extra, replication)
  if denied or replication then
    return {now, reply, extra or {}, denied or '', replication or ''}
  end
  return {now, reply, extra}
end
