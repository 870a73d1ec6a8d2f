-- The tasks of lanes. A lane's name is escaped as a field's value is, so it has no space.
--
-- KEYS  laned   sorted set: the waiting tasks that have a lane, by due time
--       order   sorted set of the same, with equal scores: "<lane> <due><id>"
--       places  hash: id of a running task to the lane in which it counts

-- In a lane, due times before 1970 count as that year's start. Adding 0.0 rounds a
-- distant one as its score is rounded.
local function orderMember(name, due, id)
  return name .. format(' %018d', due > 0 and due + 0.0 or 0) .. id
end

-- dueOf returns the due time in a member of a lane's order, or for nil NEVER.
local function dueOf(name, member)
  return member and tonumber(sub(member, #name + 2, #name + 19), 10) or NEVER
end

-- splitMember returns the due time and the id in a member.
local function splitMember(name, member)
  return dueOf(name, member), sub(member, #name + 20)
end

-- members returns a lane's first members, or those that follow one.
local function members(name, count, after)
  return call('ZRANGEBYLEX', ORDER, after and '(' .. after or '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', '0', count)
end
api.members, api.splitMember = members, splitMember

local function firstOf(name)
  return dueOf(name, members(name, '1')[1])
end

-- count returns how many of a lane's tasks wait, or how many are due by a time.
function api.count(name, by)
  return read('ZLEXCOUNT', ORDER, '[' .. name .. ' ', by and '(' .. orderMember(name, by + 1, '') or '(' .. name .. '!')
end

-- read returns a lane to look at: its gate, and the due time that counts as its oldest.
function api.read(name, text)
  local lane = readGate(text)
  local first = firstOf(name)
  lane.waits, lane.oldest = first < NEVER, lane.paused and NEVER or first
  return lane
end

-- exists reports whether anything is left of a lane that was read.
function api.exists(lane)
  return standingOf(lane).text
end

-- What the next flush saves: the gates that have changed, by name and in order; and the
-- lanes that have been served. Loaded are the texts of gates that may change.
local gates, changed, served, loaded = {}, {}, {}, {}

-- load reads gates in one command. Names that are false are left out.
function api.load(names)
  local wanted = {}
  for _, name in ipairs(names) do
    wanted[#wanted + 1] = name or nil
  end
  for i, text in ipairs(valuesOf(LANES, wanted)) do
    loaded[wanted[i]] = text
  end
end

-- changeGate returns a lane's gate. The next flush saves it, and lists the lane anew.
local function changeGate(name)
  if not gates[name] then
    if loaded[name] == nil then
      loaded[name] = read('HGET', LANES, name)
    end
    gates[name] = readGate(loaded[name])
    changed[#changed + 1] = name
  end
  return gates[name]
end
api.changeGate = changeGate

function api.changed()
  return #changed + #served > 0
end

-- save gathers the writes of the lanes, once their tasks are written.
function api.save()
  for _, lane in ipairs(served) do
    local name = lane.name
    local gate = gates[name]
    if gate then
      gate.turn = lane.turn
      pass(gate, lane.starts)
    else
      local first = dueOf(name, lane.members[lane.taken + 1])
      local standing = standingAfter(lane.text, lane.starts, first < NEVER)
      storeGate(name, lane.text, standing)
      relist(name, standing, first, lane.turn)
    end
  end
  for _, name in ipairs(changed) do
    local gate, first = gates[name], firstOf(name)
    gate.waits = first < NEVER
    local standing = standingOf(gate)
    storeGate(name, gate.text, standing)
    relist(name, standing, first, gate.turn)
  end
  gates, changed, served, loaded = {}, {}, {}, {}
end
api.endListing = endListing

function api.addWaiting(name, id, due)
  changeGate(name)
  add(LANED, int(due), id)
  add(ORDER, '0', orderMember(name, due, id))
end

-- isWaiting reports whether a task has both its entries.
function api.isWaiting(name, id)
  local due = read('ZSCORE', LANED, id)
  return due and read('ZSCORE', ORDER, orderMember(name, score(due), id))
end

function api.removeWaiting(name, id)
  local due = read('ZSCORE', LANED, id)
  if due then
    changeGate(name)
    remove(LANED, id)
    remove(ORDER, orderMember(name, score(due), id))
  end
end

-- lanesOfRuns returns the lanes in which the running tasks count, by id.
function api.lanesOfRuns(ids)
  local names, runLanes = valuesOf(RUN_LANES, ids), {}
  for i, id in ipairs(ids) do
    runLanes[id] = names[i] or nil
  end
  if whole.limit.running > 0 and read('ZCARD', RUNNING) >= whole.limit.running then
    soonerStart = true
  end
  return runLanes
end

function api.release(name, id)
  local lane = changeGate(name)
  lane.running = max(lane.running - 1, 0)
  remove(RUN_LANES, id)
end

-- releaseAll is the shortcut of release for all the runs of a flush, which it takes out
-- of their table. A lane that did not wait for one stays where it is listed.
function api.releaseAll(ids, runLanes)
  local names, freed = {}, {}
  for _, id in ipairs(ids) do
    local name = runLanes[id]
    if name then
      if not freed[name] then
        names[#names + 1] = name
      end
      freed[name] = (freed[name] or 0) + 1
      runLanes[id] = nil -- an id may be there twice
    end
  end
  for i, text in ipairs(valuesOf(LANES, names)) do
    local name = names[i]
    local standing = text and standingAfterEnds(text, freed[name])
    if standing then
      storeGate(name, text, standing)
    else
      loaded[name] = text
      local gate = changeGate(name)
      gate.running = max(gate.running - freed[name], 0)
    end
  end
  removals[RUN_LANES] = #names > 0 and ids or nil
end
