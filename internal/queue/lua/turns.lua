-- Chooses the tasks to start: within the limits, a task from each lane in turn.
-- The tasks without a lane are the lane `noLane`, whose order is the waiting set.
--
-- A lane in a claim has its name, the text of its gate, and
--   allowed                how many tasks that lets start
--   members                its first tasks; those of noLane are ids and scores
--   picked, taken, starts  how many tasks have got that far
--   turn                   its latest

-- readFirst reads a lane's first tasks.
local function readFirst(lane, count)
  if lane == noLane then
    lane.members = read('ZRANGE', WAITING, '0', int(count - 1), 'WITHSCORES')
  else
    lane.members = members(lane.name, count == 2 and '2' or int(count))
  end
end

-- taskAt returns the due time and the id of the nth task that readFirst has read.
local function taskAt(lane, nth)
  if lane == noLane then
    local due = lane.members[2 * nth]
    return due and score(due) or NEVER, lane.members[2 * nth - 1]
  elseif lane.members[nth] then
    return splitMember(lane.name, lane.members[nth])
  end
  return NEVER, nil
end

-- front returns the lanes whose turn is next, and whether those are all. Those that a put
-- has listed though they are held back do not count, up to about BULK of them.
local function front(count)
  local ring, heldBack, isAll = {}, 0, false
  repeat
    local known, last = #ring, count + heldBack
    local names = read('ZRANGE', READY, int(known), int(last - 1))
    for i, text in ipairs(valuesOf(LANES, names)) do
      local allowed = standingAfter(text, 0, true).allowed
      ring[known + i] = {name = names[i], text = text, allowed = allowed, members = false, picked = 0, taken = 0, starts = 0, turn = false}
      if allowed == 0 then
        heldBack = heldBack + 1
        changeGate(names[i])
      end
    end
    isAll = #ring < last
  until isAll or #ring - heldBack == count or heldBack >= BULK
  if noLane.snoozedUntil <= now and lowest(WAITING) <= now then
    local ahead = read('ZCOUNT', READY, '-inf', '(' .. int(noLane.turn))
    noLane.allowed, noLane.picked = NEVER, 0
    table.insert(ring, min(ahead, #ring) + 1, noLane)
  end
  return ring, isAll
end

local function wholeAllowance()
  whole.running = whole.limit.running > 0 and read('ZCARD', RUNNING) or 0
  return allowance(whole)
end

-- dropStrays removes what was picked from a lane's order and no longer waits there, as
-- after a damaged task was deleted. It returns whether there was any.
local function dropStrays(ids, dues, from)
  local found = false
  for i, text in ipairs(#ids > 0 and read('ZMSCORE', LANED, unpack(ids)) or {}) do
    if from[i] ~= noLane and not (text and max(score(text), 0) == dues[i]) then
      remove(ORDER, orderMember(from[i].name, dues[i], ids[i]))
      changeGate(from[i].name)
      found = true
    end
  end
  return found
end

-- pick returns the ids of up to so many tasks that may start, in the order in which
-- they should, with their due times and their lanes.
function api.pick(wanted)
  local ids, dues, from, n = {}, {}, {}, 0
  wanted = min(wanted, (wholeAllowance()))
  if wanted == 0 then
    return ids, dues, from
  end
  wakeRested()
  local ring, isAll = front(wanted)
  local share = math.ceil(wanted / max(#ring, 1))
  repeat
    local nextRing = {}
    for _, lane in ipairs(ring) do
      local nth = lane.picked + 1
      if n < wanted and nth <= lane.allowed then
        -- One more than is picked is read, which will be the lane's first.
        if nth == 1 or #lane.members == (lane == noLane and 2 * nth or nth) then
          readFirst(lane, min(2 * lane.picked + share, lane.allowed) + 1)
        end
        local due, id = taskAt(lane, nth)
        if due <= now then
          n = n + 1
          ids[n], dues[n], from[n] = id, due, lane
          lane.picked = nth
          nextRing[#nextRing + 1] = isAll and lane or nil
        elseif nth == 1 then
          changeGate(lane.name) -- it was wrongly listed
        end
      end
    end
    ring = nextRing
  until #ring == 0
  if dropStrays(ids, dues, from) then
    return {}, {}, {}
  end
  return ids, dues, from
end

-- take removes a lane's next picked task from it. The lane has had its turn.
function api.take(lane, id)
  lastTurn = lastTurn + 1
  lane.turn = lastTurn
  if lane == noLane then
    takenFromWaiting = takenFromWaiting + 1
    return
  end
  lane.taken = lane.taken + 1
  if lane.taken == 1 then
    served[#served + 1] = lane
  end
  remove(LANED, id)
  remove(ORDER, lane.members[lane.taken])
end

-- putBack makes a task that was taken wait again, in the same lane.
function api.putBack(lane, id, due)
  api.addWaiting(lane.name, id, due)
end

-- start counts a task that was taken against its lane's limit.
function api.start(lane, id)
  if lane ~= noLane then
    lane.starts = lane.starts + 1
    add(RUN_LANES, id, lane.name)
  end
end

-- endTurns counts so many starts against the queue's limit.
function api.endTurns(starts)
  pass(whole, starts)
  if starts > 0 and whole.limit.starts > 0 then
    add(META, 'starts', spellTally(whole.tally))
  end
  if takenFromWaiting > 0 then
    add(META, 'plain_turn', int(noLane.turn))
  end
end

-- nextStart returns when a task may next start, unless a run ends before.
function api.nextStart()
  local _, opens = wholeAllowance()
  if opens == NEVER then
    return NEVER
  end
  return max(opens, min(firstStart(), max(lowest(WAITING), noLane.snoozedUntil)))
end
