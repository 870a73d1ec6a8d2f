-- Lanes. Their names are escaped as a field's value is, so they have no space.
--
-- KEYS  laned    sorted set: the waiting tasks that have a lane, by due time
--       order    sorted set of the same, with equal scores: "<lane> <due><id>"
--       lanes    hash: lane to "<running> <first due> <listing> <tally><fields>"
--                with the fields p (paused), s (snooze) and l (its own limit)
--       ready    sorted set: the lanes that can start a task, by their turn
--       resting  sorted set: lanes, by when they can, or can be forgotten
--       oldest   sorted set: the lanes that are not paused, by their first due time
--       places   hash: id of a running task to the lane in which it counts
-- meta  limit, starts, snooze    the gate of the whole queue
--       lane_limit               of a lane that has none of its own
--       turn                     the last one given out
--       plain_turn, plain_snooze of the tasks without a lane
--       review                   a cursor, while lanes are being listed anew
--
-- A lane's listing is UNLISTED, IS_READY or its time in resting. It is unlisted
-- while it is paused or waits for a run to end, and so costs nothing then.

local UNLISTED, IS_READY = 0, 1
local api = {}

local settings = call('HMGET', META, 'limit', 'starts', 'snooze', 'lane_limit', 'turn', 'plain_turn', 'plain_snooze', 'review')
local whole = {limit = readLimit(settings[1]), snoozedUntil = readSnooze(settings[3])}
local plain = {name = '', limit = NO_LIMIT, running = 0, turn = tonumber(settings[6] or 0), snoozedUntil = readSnooze(settings[7])}
local laneLimit, lastTurn, reviewCursor = readLimit(settings[4]), tonumber(settings[5] or 0), settings[8]
whole.tally = whole.limit and readTally(settings[2] or '', whole.limit.per)
if not (whole.tally and whole.snoozedUntil and plain.turn and plain.snoozedUntil and laneLimit and lastTurn) then
  return nil
end
api.whole, api.plain = whole, plain

local loaded, changed = {}, {}

-- readLane returns a lane. One that is damaged starts nothing, and is never saved.
local function readLane(name, text)
  local running, first, listing, tally, fields = '0', '', '0', '', ''
  if text then
    running, first, listing, tally, fields = match(text, '^(%d+) (%d*) (%d+) ([%d:;]*)([^ ]*)$')
  end
  local lane = {
    name = name, text = text, fields = fields or '', limit = laneLimit, snoozedUntil = 0, paused = false,
    running = tonumber(running or 0), first = first and first ~= '' and tonumber(first) or NEVER,
    listing = tonumber(listing or IS_READY), tally = false, oldest = NEVER, isChanged = false,
    turn = false, allowed = 0, members = false, picked = 0, -- see turns.lua
  }
  if lane.fields ~= '' then
    local own, snooze = field(fields, 'l'), nil
    lane.limit = own and readLimit(own) or not own and laneLimit
    lane.paused = field(fields, 'p') ~= nil
    lane.snoozedUntil, snooze = readSnooze(field(fields, 's'))
    lane.fields = withField(fields, 's', snooze)
  end
  lane.tally = running and lane.limit and lane.snoozedUntil and readTally(tally, lane.limit.per)
  if not lane.tally then
    lane.damaged, lane.limit, lane.snoozedUntil = true, NO_LIMIT, NEVER
  elseif not lane.paused then
    lane.oldest = lane.first
  end
  return lane
end
api.read = readLane

-- load reads lanes in one command. Names that are false are left out.
function api.load(names)
  local missing = {}
  for _, name in ipairs(names) do
    if name and loaded[name] == nil then
      loaded[name] = false
      missing[#missing + 1] = name
    end
  end
  for i, text in ipairs(valuesOf(LANES, missing)) do
    loaded[missing[i]] = readLane(missing[i], text)
  end
end

-- change returns a lane, which the next flush saves.
local function change(name)
  if not loaded[name] then
    api.load({name})
  end
  local lane = loaded[name]
  if not lane.isChanged then
    lane.isChanged = true
    changed[#changed + 1] = lane
  end
  return lane
end
api.change = change

function api.changed()
  return #changed > 0
end

-- In a lane, due times before 1970 count as that year's start. Adding 0.0 rounds a
-- distant one as its score is rounded.
local function orderMember(name, due, id)
  return name .. format(' %018d', due > 0 and due + 0.0 or 0) .. id
end

-- splitMember returns the due time and the id in a member of a lane's order.
local function splitMember(name, member)
  return tonumber(string.sub(member, #name + 2, #name + 19), 10), string.sub(member, #name + 20)
end

-- members returns a lane's first members, or those that follow one.
local function members(name, count, after)
  return read('ZRANGEBYLEX', ORDER, after and '(' .. after or '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', '0', int(count))
end
api.members, api.splitMember = members, splitMember

-- count returns how many of a lane's tasks wait, or how many are due by a time.
function api.count(name, by)
  return read('ZLEXCOUNT', ORDER, '[' .. name .. ' ', by and '(' .. orderMember(name, by + 1, '') or '(' .. name .. '!')
end

function api.schedule(name, id, due)
  local lane = change(name)
  lane.first = lane.first and min(lane.first, max(due, 0))
  add(LANED, int(due), id)
  add(ORDER, '0', orderMember(name, due, id))
end

-- scheduleAll is the shortcut of schedule for many tasks, before any lane is loaded. A
-- lane does not change for a task behind its first, and so is not even decoded.
function api.scheduleAll(names, ids, dues)
  local texts, laned, order = valuesOf(LANES, names), {}, {}
  for i, name in ipairs(names) do
    local id, due = ids[i], dues[i]
    local first = texts[i] and match(texts[i], '^%d+ (%d+) ')
    if not first or due < tonumber(first) then
      loaded[name] = loaded[name] or readLane(name, texts[i])
      local lane = change(name)
      lane.first = min(lane.first, max(due, 0))
    end
    laned[2 * i - 1], laned[2 * i] = int(due), id
    order[2 * i - 1], order[2 * i] = '0', orderMember(name, due, id)
  end
  additions[LANED], additions[ORDER] = laned, order
end

function api.unschedule(name, id)
  local due = read('ZSCORE', LANED, id)
  if due then
    change(name).first = false -- save looks it up
    remove(LANED, id)
    remove(ORDER, orderMember(name, score(due), id))
  end
end

-- placesOf returns the lanes in which the running tasks count, by id.
function api.placesOf(ids)
  local names, places = valuesOf(PLACES, ids), {}
  for i, id in ipairs(ids) do
    places[id] = names[i] or nil
  end
  if whole.limit.running > 0 and read('ZCARD', RUNNING) >= whole.limit.running then
    soonerStart = true
  end
  return places
end

function api.release(name, id)
  local lane = change(name)
  lane.running = max(lane.running - 1, 0)
  remove(PLACES, id)
end

-- releaseAll is the shortcut of release for all the places. A lane that has tasks and
-- is listed waits for no place, so only its count changes, and it is not decoded.
function api.releaseAll(places)
  local ids, names, freed = {}, {}, {}
  for id, name in pairs(places) do
    ids[#ids + 1] = id
    if not freed[name] then
      names[#names + 1] = name
    end
    freed[name] = (freed[name] or 0) + 1
  end
  for i, text in ipairs(valuesOf(LANES, names)) do
    local name = names[i]
    local running, rest = match(text or '', '^(%d+)( %d+ [1-9].*)$')
    if running and not loaded[name] then
      add(LANES, name, int(max(tonumber(running) - freed[name], 0)) .. rest)
    else
      loaded[name] = loaded[name] or readLane(name, text)
      local lane = change(name)
      lane.running = max(lane.running - freed[name], 0)
    end
  end
  removals[PLACES] = #ids > 0 and ids or nil
end

-- snooze holds back a lane, or the gate whole or plain, unless it is held longer.
function api.snooze(gate, length)
  if now + length <= gate.snoozedUntil then
    return
  end
  local text = format('%d/%d', now, length)
  gate.snoozedUntil = now + length
  if gate.fields then
    gate.fields = withField(gate.fields, 's', text)
  else
    add(META, gate == whole and 'snooze' or 'plain_snooze', text)
  end
end

-- listingOf returns where a lane belongs, or nil if nothing is left of it.
local function listingOf(lane)
  if lane.paused then
    return UNLISTED
  elseif lane.first < NEVER then
    local _, opens = allowance(lane)
    local start = max(lane.first, opens)
    return start <= now and IS_READY or start < NEVER and start or UNLISTED
  elseif lane.running > 0 or lane.fields ~= '' and withField(lane.fields, 's', nil) ~= '' then
    return UNLISTED
  end
  local forgotten = max(lane.snoozedUntil, fallsTo(lane.tally, 0))
  return forgotten > now and math.ceil(forgotten / SECOND) * SECOND or nil
end
api.listingOf = listingOf

-- relist moves a lane. One that was served, or has become ready, goes to the back.
local function relist(lane, listing)
  if listing == IS_READY and (lane.turn or lane.listing ~= IS_READY) then
    if not lane.turn then
      lastTurn = lastTurn + 1
    end
    add(READY, int(lane.turn or lastTurn), lane.name)
  elseif listing > IS_READY and listing ~= lane.listing then
    add(RESTING, int(listing), lane.name)
  end
  if lane.listing == IS_READY and listing ~= IS_READY then
    remove(READY, lane.name)
  elseif lane.listing > IS_READY and listing <= IS_READY then
    remove(RESTING, lane.name)
  end
  lane.listing, lane.turn = listing, false
end

local function lookUpFirst(name)
  local member = members(name, 1)[1]
  return member and splitMember(name, member) or NEVER
end

-- unlistDamaged keeps a lane out of the turns, but lets its tasks make the queue late.
local function unlistDamaged(name)
  local first = lookUpFirst(name)
  remove(READY, name)
  remove(RESTING, name)
  remove(OLDEST, name)
  if first < NEVER then
    add(OLDEST, int(first), name)
  end
end

-- saveLane returns when the lane is to be looked at, if that is news. That goes also
-- for one that is only to be forgotten then, since later times are compared with it.
local function saveLane(lane)
  lane.first = lane.first or lookUpFirst(lane.name)
  local before, listing = lane.listing, listingOf(lane)
  relist(lane, listing or UNLISTED)

  local oldest = lane.paused and NEVER or lane.first
  if oldest ~= lane.oldest and oldest < NEVER then
    add(OLDEST, int(oldest), lane.name)
  elseif oldest ~= lane.oldest then
    remove(OLDEST, lane.name)
  end
  lane.oldest = oldest

  local text = false
  if listing and lane.first < NEVER then
    text = format('%d %d %d ', lane.running, lane.first, listing) .. spellTally(lane.tally) .. lane.fields
  elseif listing then
    text = format('%d  %d ', lane.running, listing) .. spellTally(lane.tally) .. lane.fields
  end
  if text and text ~= lane.text then
    add(LANES, lane.name, text)
  elseif lane.text and not text then
    remove(LANES, lane.name)
  end
  lane.text = text

  if not listing or listing == UNLISTED or listing == before or before == IS_READY then
    return NEVER
  end
  return max(listing, now)
end

-- firstStart returns when a lane can next start a task, as far as is stored.
local function firstStart()
  return read('ZCARD', READY) > 0 and now or lowest(RESTING)
end

-- save gathers the writes of the changed lanes, once their tasks are written.
function api.save()
  local start = NEVER
  for _, lane in ipairs(changed) do
    lane.isChanged = false
    if lane.damaged then
      unlistDamaged(lane.name)
    else
      start = min(start, saveLane(lane))
    end
  end
  changed = {}
  soonerStart = soonerStart or start < NEVER and start < firstStart()
  if additions[READY] then
    add(META, 'turn', int(lastTurn))
  end
end

-- review lists some more lanes anew, after their limit or the clock has changed.
-- It returns whether any are left.
function api.review()
  if not reviewCursor then
    return false
  end
  reviewCursor = scan('HSCAN', LANES, match(reviewCursor, '^%d+$') or '0', 100, function(name, text)
    loaded[name] = loaded[name] or readLane(name, text)
    change(name)
  end)
  if reviewCursor == '0' then
    reviewCursor = nil
    remove(META, 'review')
  else
    add(META, 'review', reviewCursor)
  end
  flush()
  return reviewCursor ~= nil
end

-- setLimit stores limit or lane_limit, and returns whether that is a change.
function api.setLimit(name, text)
  if (settings[name == 'limit' and 1 or 4] or '') == text then
    return false
  elseif text == '' then
    remove(META, name)
  else
    add(META, name, text)
  end
  if name == 'lane_limit' then
    laneLimit, reviewCursor = readLimit(text ~= '' and text), '0'
  end
  return true
end

-- setOwnLimit gives a lane a limit, or for "" the one that all have.
function api.setOwnLimit(name, text)
  local lane = change(name)
  if not lane.damaged then
    lane.fields = withField(lane.fields, 'l', text ~= '' and text or nil)
    lane.limit = text ~= '' and readLimit(text) or laneLimit
    lane.tally = readTally(spellTally(lane.tally), lane.limit.per)
  end
  return lane
end

-- countFromNow stores what a wrong clock had put ahead as it now counts.
function api.countFromNow()
  add(META, 'starts', spellTally(whole.tally))
  for name, text in pairs({snooze = settings[3], plain_snooze = settings[7]}) do
    local _, kept = readSnooze(text)
    add(META, name, kept or '0/0')
  end
  reviewCursor = '0'
end

api.storedLimit, api.storedLaneLimit = settings[1], settings[4]
