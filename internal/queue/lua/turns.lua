-- Chooses the tasks to start: within the limits, a task from each lane in turn.
-- The tasks without a lane are the lane `plain`, whose order is the waiting set.

-- wakeRested lists anew the lanes whose time in resting has come.
local function wakeRested()
  local names = read('ZRANGEBYSCORE', RESTING, '-inf', int(now), 'LIMIT', '0', STEP)
  api.load(names)
  for _, name in ipairs(names) do
    change(name).listing = now -- it is in resting, whatever it says
  end
  flush()
end

-- look reads a lane's first tasks. The members of
-- plain are ids and scores.
local function look(lane, count)
  if lane == plain then
    lane.members = read('ZRANGE', WAITING, '0', int(count - 1), 'WITHSCORES')
  else
    lane.members = members(lane.name, count)
  end
end

-- taskAt returns the due time and the id of the nth task that look has read.
local function taskAt(lane, nth)
  if lane == plain then
    local due = lane.members[2 * nth]
    return due and score(due) or NEVER, lane.members[2 * nth - 1]
  elseif lane.members[nth] then
    return splitMember(lane.name, lane.members[nth])
  end
  return NEVER, nil
end

-- front returns the lanes whose turn is next, and whether those are all.
local function front(count)
  local found, names, ring = read('ZRANGE', READY, '0', int(count - 1), 'WITHSCORES'), {}, {}
  for i = 1, #found / 2 do
    names[i] = found[2 * i - 1]
  end
  api.load(names)
  local plainWaits = plain.snoozedUntil <= now and lowest(WAITING) <= now
  for i, name in ipairs(names) do
    if plainWaits and plain.turn <= score(found[2 * i]) then
      ring[#ring + 1] = plain
      plainWaits = false
    end
    local lane = change(name)
    lane.listing = IS_READY -- whatever it says
    ring[#ring + 1] = lane
  end
  if plainWaits then
    ring[#ring + 1] = plain
  end
  return ring, #names < count
end

local function wholeAllowance()
  whole.running = whole.limit.running > 0 and read('ZCARD', RUNNING) or 0
  return allowance(whole)
end

local ranks = {} -- of each picked task, in its lane

-- pick returns the ids of up to so many tasks that may start, in the order in which
-- they should, with their due times and their lanes.
function api.pick(wanted)
  local ids, dues, from = {}, {}, {}
  wanted = min(wanted, (wholeAllowance()))
  if wanted == 0 then
    return ids, dues, from
  end
  wakeRested()
  local ring, isAll = front(wanted)
  local share = math.ceil(wanted / max(#ring, 1))
  for _, lane in ipairs(ring) do
    lane.allowed = lane.paused and 0 or allowance(lane)
    lane.picked = 0
  end
  repeat
    local served = {}
    for _, lane in ipairs(ring) do
      local nth = lane.picked + 1
      if #ids < wanted and nth <= lane.allowed then
        -- One more than is picked is read, which will be the lane's first.
        if nth == 1 or #lane.members == (lane == plain and 2 * nth or nth) then
          look(lane, min(2 * lane.picked + share, lane.allowed) + 1)
        end
        local due, id = taskAt(lane, nth)
        if due <= now then
          local n = #ids + 1
          ids[n], dues[n], from[n], ranks[n] = id, due, lane, nth
          lane.picked = nth
          served[#served + 1] = lane
        elseif nth == 1 then
          lane.first = due -- whatever it said
        end
      end
    end
    ring = served
  until #ring == 0 or not isAll
  return ids, dues, from
end

-- take removes the nth picked task from its lane, which has had its turn.
function api.take(lane, id, nth)
  lastTurn = lastTurn + 1
  lane.turn = lastTurn
  if lane == plain then
    takenFromWaiting = takenFromWaiting + 1
    return
  end
  remove(LANED, id)
  remove(ORDER, lane.members[ranks[nth]])
  lane.first = not lane.putBack and taskAt(lane, ranks[nth] + 1)
end

-- putBack makes a task that was taken wait again, in the same lane.
function api.putBack(lane, id, due)
  lane.putBack, lane.first = true, false
  api.schedule(lane.name, id, due)
end

-- start counts a task that was taken against its lane's limit.
function api.start(lane, id)
  if lane ~= plain then
    pass(lane, 1)
    add(PLACES, id, lane.name)
  end
end

-- endTurns counts so many starts against the queue's limit.
function api.endTurns(starts)
  pass(whole, starts)
  if starts > 0 and whole.limit.starts > 0 then
    add(META, 'starts', spellTally(whole.tally))
  end
  if takenFromWaiting > 0 then
    add(META, 'plain_turn', int(plain.turn))
    add(META, 'turn', int(lastTurn))
  end
end

-- nextStart returns when a task may next start, unless a run ends before.
function api.nextStart()
  local _, opens = wholeAllowance()
  if opens == NEVER then
    return NEVER
  end
  return max(opens, min(firstStart(), max(lowest(WAITING), plain.snoozedUntil)))
end
