-- The start of edit.lua, which answers the usual call by itself: puts of tasks
-- that have no record. It comes before change.lua because defining a script's
-- functions costs as much as such a call does.
--
-- ARGV    the size of the largest payload, then sections: a verb, a count, each
--         task's id and payload, and each task's due time ("+n" is from now).
--         Only a "put" section may name an id twice.
-- Reply   a byte for each task, saying what it was before: w waiting, r running,
--         d dead, ! damaged, - nothing (or, for a put, not looked up); or F if
--         Redis is full

local parsed, parsedDue
local function dueAt(i)
  local text = ARGV[i]
  if text ~= parsed then
    parsed = text
    parsedDue = string.byte(text) == 43 and now + tonumber(string.sub(text, 2)) or tonumber(text)
  end
  return parsedDue
end

-- recordsOf returns the ids of a section, and their records.
local function recordsOf(first, count)
  local ids = {unpack(ARGV, first, first + count - 1)} -- for its size
  for i = 2, count do
    ids[i] = ARGV[first + 2 * i - 2]
  end
  return ids, read('HMGET', RECORDS, unpack(ids))
end

local total, FIRST = tonumber(ARGV[ARG + 2]), ARG + 3
if ARGV[ARG + 1] == 'put' and not ARGV[FIRST + 3 * total] and version and tonumber(ARGV[ARG]) <= largest then
  local _, records = recordsOf(FIRST, total)
  local plain, lastPair = 1, FIRST + 2 * total - 1
  while records[plain] == false do
    plain = plain + 1
  end
  if plain > total then
    return serve(function()
      local scores, first, soonest, last, spelling = {unpack(ARGV, FIRST, lastPair)}, head(WAITING), NEVER, nil, nil
      for i = 1, total do
        local due = dueAt(lastPair + i)
        if due ~= last then
          last, spelling, soonest = due, int(due), math.min(soonest, due)
        end
        scores[2 * i] = scores[2 * i - 1]
        scores[2 * i - 1] = spelling
      end
      if not writing() then
        return string.rep('F', total)
      end
      call('HSET', PAYLOADS, unpack(ARGV, FIRST, lastPair))
      call('ZADD', WAITING, unpack(scores))
      if soonest < first then
        announce('due')
      end
      return string.rep('-', total)
    end)
  end
end
