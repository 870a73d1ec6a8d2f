-- Reads a whole queue, a bounded step at a time.
--
-- ARGV    a verb, then the arguments of its function below
-- Reply   the status, then the numbers that a function in counts returns
-- Extra   the strings that a function in lists returns

local SETS = {waiting = WAITING, laned = LANED, running = RUNNING, dead = DEAD, done = DONE, repeating = REPEATING}
local counts, lists = {}, {}

-- dueBy returns how many tasks are due by a time.
local function dueBy(time)
  return read('ZCOUNT', WAITING, '-inf', time) + (lanes and read('ZCOUNT', LANED, '-inf', time) or 0)
end

-- longRuns returns the records of repeating tasks whose run was due over a minute ago,
-- and that no pause holds. It looks at a thousand runs.
local function longRuns()
  local found = {}
  for _, text in ipairs(valuesOf(RECORDS, read('ZRANGE', RUNNING, '0', '999'))) do
    local due = tonumber(text and match(text, '^r %d+ %d+ (%d+) 0,r=') or '')
    local r = due and due < now - MINUTE and decode(text)
    if r and r.schedule and not field(r.fields, 'p') then
      local lane = field(r.fields, 'l')
      if not (lane and lanes.read(lane, read('HGET', LANES, lane)).paused) then
        found[#found + 1] = text
      end
    end
  end
  return found
end

-- Returns the numbers that stats.go names, and the long runs.
function counts.stats()
  local running = read('ZCARD', RUNNING)
  local lapsed = clock > now + CLOCK_TOLERANCE and running or read('ZCOUNT', RUNNING, '-inf', int(now - MINUTE))
  local notes = call('HMGET', META, 'damaged', 'awaited')
  local setAside, awaited = notes[1], tonumber(notes[2] or 0) or 0
  local repeating = lanes and read('ZCARD', REPEATING) or 0
  local itsRecord = setAside and read('HGET', RECORDS, setAside)
  local oldest = min(lowest(WAITING), lanes and lanes.oldestDue() or NEVER)
  return {
    dueBy('+inf'), dueBy(int(now)), running, read('ZCARD', DEAD),
    lanes and read('ZCOUNT', DONE, '(' .. int(now), '+inf') or 0,
    running > 0 and countStuck() or 0, lapsed,
    max(now - oldest, 0), paused and 1 or 0, lanes and lanes.whole.snoozedUntil or 0,
    max(clock, lastToken) <= now - DAY and 1 or 0, now,
    itsRecord and decode(itsRecord).phase == '!' and 1 or 0,
    repeating, repeating > 0 and read('ZLEXCOUNT', REPEATING, '-', '(1') or 0,
    repeating > 0 and awaited > now + CLOCK_TOLERANCE and 1 or 0,
  }, repeating > 0 and running > 0 and longRuns() or nil
end

-- Returns how many tasks are due by each time from now, then how many wait.
function counts.histogram(...)
  local due = {}
  for i, edge in ipairs({...}) do
    due[i] = dueBy(int(now + tonumber(edge)))
  end
  due[#due + 1] = dueBy('+inf')
  return due
end

-- Returns the queue's limit and that of its lanes.
function lists.limits()
  return {lanes and lanes.storedLimit or '', lanes and lanes.storedLaneLimit or ''}
end

-- waitingPage is a page of the waiting tasks with a lane and without, merged.
local function waitingPage(offset, count)
  local function dueAt(key, rank)
    local due = read('ZRANGE', key, int(rank), int(rank), 'WITHSCORES')[2]
    return due and score(due) or NEVER
  end
  -- A search for how many of those before the page have no lane.
  local low, high = max(offset - read('ZCARD', LANED), 0), min(offset, read('ZCARD', WAITING))
  while low < high do
    local middle = math.floor((low + high) / 2)
    if dueAt(WAITING, middle) <= dueAt(LANED, offset - middle - 1) then
      low = middle + 1
    else
      high = middle
    end
  end

  local unlaned = read('ZRANGE', WAITING, int(low), int(low + count - 1), 'WITHSCORES')
  local laned = read('ZRANGE', LANED, int(offset - low), int(offset - low + count - 1), 'WITHSCORES')
  local ids, p, l = {}, 1, 1
  while #ids < count and (unlaned[p] or laned[l]) do
    if unlaned[p] and (not laned[l] or score(unlaned[p + 1]) <= score(laned[l + 1])) then
      ids[#ids + 1] = unlaned[p]
      p = p + 2
    else
      ids[#ids + 1] = laned[l]
      l = l + 2
    end
  end
  return ids
end

-- Returns so many ids from an offset. The dead and the done come latest first.
function lists.page(set, offset, count)
  offset, count = min(tonumber(offset), 2 ^ 50), tonumber(count)
  if set == 'waiting' and lanes then
    return waitingPage(offset, count)
  end
  return read((set == 'dead' or set == 'done') and 'ZREVRANGE' or 'ZRANGE', SETS[set], int(offset), int(offset + count - 1))
end

-- Returns so many members of the repeating set, the failing ones and perhaps as many
-- others, whose ids are from the given one on.
function lists.repeating(from, count, others)
  local found = read('ZRANGEBYLEX', REPEATING, '[0' .. from, '(1', 'LIMIT', '0', count)
  for _, member in ipairs(others == 'true' and read('ZRANGEBYLEX', REPEATING, '[1' .. from, '+', 'LIMIT', '0', count) or {}) do
    found[#found + 1] = member
  end
  return found
end

-- The next three return the next cursor first.

-- Returns ids with the prefix.
function lists.scan(cursor, set, prefix)
  local found = {cursor}
  found[1] = scan('ZSCAN', SETS[set], cursor, 500, function(id)
    if string.sub(id, 1, #prefix) == prefix then
      found[#found + 1] = id
    end
  end)
  return found
end

-- Returns the ids that wait in a lane, in order.
function lists.lane(cursor, name)
  local found = {'0'}
  for i, member in ipairs(lanes and lanes.members(name, BULK, cursor ~= '0' and cursor) or {}) do
    found[1] = i == BULK and member or '0'
    found[i + 1] = select(2, lanes.splitMember(name, member))
  end
  return found
end

-- Returns lanes, each as its name and the numbers that lanes.go names, or "!".
function lists.lanes(cursor, only)
  local found = {'0'}
  local function describe(name, text)
    local lane = lanes.read(name, text)
    if lane.damaged or lanes.exists(lane) then
      local limit = lane.limit
      found[#found + 1] = name
      found[#found + 1] = lane.damaged and '!' or format('%d %d %d %d %d %d %d %d %d',
        lanes.count(name), lanes.count(name, now), lane.running, paused and 0 or max(now - lane.oldest, 0),
        limit.running, limit.starts, limit.per,
        lane.paused and 1 or 0, lane.snoozedUntil > now and lane.snoozedUntil or 0)
    end
  end
  if lanes and only then
    describe(only, read('HGET', LANES, only))
  elseif lanes then
    found[1] = scan('HSCAN', LANES, cursor, 100, describe)
  end
  return found
end

local verb = ARGV[ARG]
if lists[verb] then
  return answer(status(), lists[verb](unpack(ARGV, ARG + 1)))
end
local numbers, strings = counts[verb](unpack(ARGV, ARG + 1))
for i, n in ipairs(numbers) do
  numbers[i] = int(n)
end
return answer(status() .. concat(numbers, ' '), strings)
