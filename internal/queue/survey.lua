-- Reads a whole queue, a bounded step at a time.
--
-- ARGV    a verb, then the arguments of its function below
-- Reply   a dot, then the numbers that a function in counts returns
-- Extra   the strings that a function in lists returns

local SETS = {waiting = WAITING, running = RUNNING, dead = DEAD}
local counts, lists = {}, {}

-- Returns waiting, due, running, dead, the age of the oldest due, paused, parked
-- and now.
function counts.stats()
  return {
    read('ZCARD', WAITING), read('ZCOUNT', WAITING, '-inf', int(now)), read('ZCARD', RUNNING), read('ZCARD', DEAD),
    math.max(now - head(WAITING), 0), paused and 1 or 0, read('ZCARD', PARKED), now,
  }
end

-- Returns how many tasks are due by each time from now, then how many wait.
function counts.histogram(...)
  local due = {}
  for i, edge in ipairs({...}) do
    due[i] = read('ZCOUNT', WAITING, '-inf', int(now + tonumber(edge)))
  end
  due[#due + 1] = read('ZCARD', WAITING)
  return due
end

-- Returns the ids between two ranks. The dead come latest first.
function lists.page(state, first, last)
  return read(state == 'dead' and 'ZREVRANGE' or 'ZRANGE', SETS[state], first, last)
end

-- Returns the next cursor, then ids with the prefix. It gives no COUNT, with
-- which the embedded store's cursor would skip ids when others are removed.
function lists.scan(state, cursor, prefix)
  local found = {cursor}
  for _ = 1, 50 do
    local page = read('ZSCAN', SETS[state], found[1])
    found[1] = page[1]
    for i = 1, #page[2], 2 do
      if string.sub(page[2][i], 1, #prefix) == prefix then
        found[#found + 1] = page[2][i]
      end
    end
    if found[1] == '0' then
      break
    end
  end
  return found
end

local verb = ARGV[ARG]
if lists[verb] then
  return answer('.', lists[verb](unpack(ARGV, ARG + 1)))
end
return answer('.' .. spell(counts[verb](unpack(ARGV, ARG + 1))))
