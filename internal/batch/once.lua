-- The start of every batched script. It makes a call take effect once, however
-- often it is sent.
--
-- KEYS[1]  the lane: "<number of its last writing call> <that call's reply>"
-- ARGV[1]  the number of this call on the lane
-- ARGV[2]  "first"; "again" for a resend; "settle" to learn what became of the
--          call without running it
-- ARGV[3]  how long the lane is kept, in ms
-- Result   {now, reply} or {now, reply, extra}; {now} if the call never ran
--          and now never will
--
-- A script's own keys and arguments follow, and it ends with `return once(...)`.

local FIRST_KEY, FIRST_ARG = 2, 4
local call, pcall, format = redis.call, redis.pcall, string.format

-- Redis's clock, in microseconds.
local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- int spells an integer in full. Lua's own spelling loses digits.
local function int(n)
  return format('%d', n)
end

-- failed tells an error from any other result of pcall.
local function failed(result)
  return type(result) == 'table' and result.err ~= nil
end

-- writing must be called before any write. It returns whether Redis has room
-- for new work. Either way later writes go through, because a full Redis
-- checks only the first write of a script, and lets a removal pass.
local room
local function writing()
  if room == nil then
    room = not failed(pcall('SET', KEYS[1], ARGV[1], 'PX', ARGV[3]))
    if not room then
      call('DEL', KEYS[1])
    end
  end
  return room
end

-- set is writing and then SET, a command cheaper. It returns whether it wrote:
-- with NX it may not, and new work is not written to a full Redis.
local function set(new, ...)
  if room == nil then
    local result = pcall('SET', ...)
    if not failed(result) then
      room = result and true or nil
      return room
    end
  end
  return (writing() or not new) and call('SET', ...)
end

-- once runs apply, which returns the reply as a string, unless this call has
-- run before. Bulky results stay out of the stored reply: expand, if given, is
-- called with the reply and whether it is a stored one, and reads them.
local function once(apply, expand)
  local reply, stored
  local last = call('GET', KEYS[1])
  if last then
    local number = string.match(last, '^%d+')
    if number == ARGV[1] and #last > #number then
      reply, stored = string.sub(last, #number + 2), true
    elseif tonumber(number) >= tonumber(ARGV[1]) then
      return {now}
    end
  end
  if not stored then
    -- An earlier copy of this call may still be on its way: bar it.
    if ARGV[2] ~= 'first' then
      writing()
    end
    if ARGV[2] == 'settle' then
      call('SET', KEYS[1], ARGV[1], 'PX', ARGV[3])
      return {now}
    end
    reply = apply()
    if room ~= nil then
      call('SET', KEYS[1], ARGV[1] .. ' ' .. reply, 'PX', ARGV[3])
    end
  end
  return {now, reply, expand and expand(reply, stored)}
end
