-- Ways to read a queue.

local NEVER = math.huge
local SECOND, MINUTE, HOUR, DAY = 1000000, 60000000, 3600000000, 86400000000
local STEP = 256 -- tasks or lanes that one call sees to in bulk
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

-- sized returns a list of junk to overwrite whole, which is faster than one that grows.
local function sized(length)
  return {unpack(KEYS, 1, length)}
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

-- scan calls fn with the members and values of about so many entries of a hash or
-- sorted set, and returns the next cursor. It gives no COUNT, with which the
-- embedded store's cursor would skip entries when others are removed.
local function scan(command, key, cursor, entries, fn)
  for _ = 1, entries / 10 do
    local page = read(command, key, cursor)
    cursor = page[1]
    for i = 1, #page[2], 2 do
      fn(page[2][i], page[2][i + 1])
    end
    if cursor == '0' then
      break
    end
  end
  return cursor
end

-- fitting returns how many of the ids have payloads that fit in so many bytes,
-- and at least one.
local function fitting(ids, most)
  if largest * #ids > most then
    local bytes = 0
    for i, id in ipairs(ids) do
      bytes = bytes + read('HSTRLEN', PAYLOADS, id)
      if bytes > most and i > 1 then
        return i - 1
      end
    end
  end
  return #ids
end
