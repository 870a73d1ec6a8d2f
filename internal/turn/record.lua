-- How to read turn records. A record is one string:
--
--   1 <revision> <token> <held until> <body>
--
-- 1 is the format. Times are microseconds, and "held until" is 0 once the lease
-- is freed. A lease with the token 0 is nobody's, and can only lapse or be freed.

local HEADER = '^1 (%d+) (%d+) (%d+) '
local match, max = string.match, math.max

-- read returns the record, or '' if there is none, or a text that is no record and
-- says why.
local function read(key)
  local value = pcall('GET', key)
  if failed(value) then
    return value.err
  elseif value == '' then
    return '(nothing)'
  end
  return value or ''
end

-- readAll is read for the keys between two positions. One MGET is cheaper than many
-- GETs, but cannot tell a missing key from one of the wrong type.
local function readAll(first, last)
  local values = last > first and call('MGET', unpack(KEYS, first, last)) or {}
  for i = 1, last - first + 1 do
    if not values[i] or values[i] == '' then
      values[i] = read(KEYS[first + i - 1])
    end
  end
  return values
end
