-- Surveys or steers a whole queue, a bounded step at a time.
--
-- ARGV    a verb, then the arguments of its function below
-- Reply   the numbers that a function in acts returns, with spaces between
-- Extra   the strings that a function in lists returns

local SETS = {waiting = WAITING, running = RUNNING, dead = DEAD}
local acts, lists = {}, {}

-- Returns waiting, due, running, dead, the age of the oldest due, paused, parked
-- and now.
function acts.stats()
  return {
    read('ZCARD', WAITING), read('ZCOUNT', WAITING, '-inf', int(now)), read('ZCARD', RUNNING), read('ZCARD', DEAD),
    math.max(now - head(WAITING), 0), paused and 1 or 0, read('ZCARD', PARKED), now,
  }
end

-- Returns how many tasks are due by each time from now, then how many wait.
function acts.histogram(...)
  local counts = {}
  for i, edge in ipairs({...}) do
    counts[i] = read('ZCOUNT', WAITING, '-inf', int(now + tonumber(edge)))
  end
  counts[#counts + 1] = read('ZCARD', WAITING)
  return counts
end

function acts.pause()
  add(META, 'paused', '1')
  flush()
  return {}
end

function acts.resume()
  if paused then
    remove(META, 'paused')
    flush()
    announce('due')
  end
  return {}
end

-- Makes the longest dead due now. Returns how many were dead, how many it
-- looked at, and how many it revived.
function acts.revive(most)
  local dead, revived = read('ZCARD', DEAD), 0
  local ids = read('ZRANGE', DEAD, '0', math.min(tonumber(most), STEP) - 1)
  eachDead(ids, function(id, r)
    restart(id, now, r.early)
    revived = revived + 1
  end)
  return {dead, #ids, revived}
end

-- Gives a group's oldest parked tasks their due times back. Returns how many
-- were parked, and how many it freed. If most is 0, it frees as many as it may,
-- and no run that has already begun can park.
function acts.unpark(group, most)
  local low, high = format('[%015d', tonumber(group)), format('(%015d', group + 1)
  local parked, ids = read('ZLEXCOUNT', PARKED, low, high), {}
  for i, member in ipairs(read('ZRANGEBYLEX', PARKED, low, high, 'LIMIT', '0', most == '0' and STEP or math.min(tonumber(most), STEP))) do
    ids[i] = string.sub(member, 34)
    remove(PARKED, member)
  end
  for i, text in ipairs(#ids > 0 and read('HMGET', RECORDS, unpack(ids)) or {}) do
    local r = text and decode(text)
    if r and r.state == 'p' then
      r.state = 'w'
      store(ids[i], r)
      schedule(ids[i], r.due)
    end
  end
  if version and most == '0' then
    add(META, 'unparked', int(lastToken))
  end
  flush()
  return {parked, #ids}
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

local act, list = acts[ARGV[ARG]], lists[ARGV[ARG]]
return serve(function()
  local numbers = act and act(unpack(ARGV, ARG + 1)) or {}
  for i, n in ipairs(numbers) do
    numbers[i] = int(n)
  end
  return concat(numbers, ' ')
end, function()
  return list and list(unpack(ARGV, ARG + 1))
end)
