-- Ways to read many tasks, a part at a time.

local BULK = 256 -- tasks or lanes that one call sees to in bulk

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
