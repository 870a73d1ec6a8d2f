-- Ways to read a queue.

local NEVER = math.huge
local SECOND, MINUTE, HOUR, DAY = 1000000, 60000000, 3600000000, 86400000000
local match, find, sub = string.match, string.find, string.sub
local concat, min, max = table.concat, math.min, math.max

-- What only format 2 has outlives the loss of the meta hash.
if version ~= '2' and LANES and call('EXISTS', LANES, DONE, REPEATING) > 0 then
  version = '2'
end

-- Scripts do not roll back, so no key is written until all that change with it
-- are known to have the right type. Reading a key shows that.
local sound = {[META] = true}
local function read(command, key, ...)
  sound[key] = true
  return call(command, key, ...)
end

-- lowest returns the lowest score in a sorted set, or NEVER.
local function lowest(key)
  local text = read('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  return text and score(text) or NEVER
end

-- append adds a pair to a list.
local function append(list, a, b)
  local n = #list
  list[n + 1], list[n + 2] = a, b
end

-- valuesOf returns the values of some fields of a hash.
local function valuesOf(key, fields)
  return #fields > 0 and read('HMGET', key, unpack(fields)) or {}
end
