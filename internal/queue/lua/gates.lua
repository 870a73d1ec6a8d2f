-- The gates of the queue, of its tasks without a lane, and of each lane.
--
-- KEYS  lanes  hash: lane to "<running> <1 if tasks wait, or 0> <tally><fields>",
--              with the fields p (paused), s (snooze) and l (its own limit)
-- meta  limit, starts, snooze    the gate of the whole queue
--       lane_limit               of a lane that has none of its own
--       turn                     the last one given out; they start at the clock, to outlast its loss
--       plain_turn, plain_snooze of the tasks without a lane
--       review                   a cursor, while lanes are being listed anew

local api = {} -- what openLanes returns, and the other files call `lanes`

local settings = call('HMGET', META, 'limit', 'starts', 'snooze', 'lane_limit', 'turn', 'plain_turn', 'plain_snooze', 'review')
local whole = {limit = readLimit(settings[1]), snoozedUntil = readSnooze(settings[3])}
local noLane = {name = '', limit = NO_LIMIT, running = 0, turn = tonumber(settings[6] or 0), snoozedUntil = readSnooze(settings[7])}
local laneLimit, lastTurn, reviewCursor = readLimit(settings[4]), tonumber(settings[5] or now), settings[8]
whole.tally = whole.limit and readTally(settings[2] or '', whole.limit.per)
if not (whole.tally and whole.snoozedUntil and noLane.turn and noLane.snoozedUntil and laneLimit and lastTurn) then
  return nil
end
api.whole, api.noLane = whole, noLane
api.storedLimit, api.storedLaneLimit = settings[1], settings[4]

-- readGate returns a lane's gate. One that is damaged starts nothing.
local function readGate(text)
  local running, waits, tally, fields = match(text or '0 0 ', '^(%d+) ([01]) ([%d:;]*)([^ ]*)$')
  local gate = {
    text = text, running = tonumber(running or 0), waits = waits == '1', fields = fields or '',
    limit = laneLimit, tally = false, snoozedUntil = 0, paused = false,
  }
  if gate.fields ~= '' then
    local own, snooze = field(fields, 'l'), nil
    gate.limit = own and readLimit(own) or not own and laneLimit
    gate.paused = field(fields, 'p') ~= nil
    gate.snoozedUntil, snooze = readSnooze(field(fields, 's'))
    gate.fields = withField(fields, 's', snooze)
  end
  gate.tally = running and gate.limit and gate.snoozedUntil and readTally(tally, gate.limit.per)
  if not gate.tally then
    gate.damaged, gate.limit, gate.snoozedUntil, gate.paused = true, NO_LIMIT, NEVER, false
  end
  return gate
end

-- standingOf returns what listing a lane needs to know of its gate:
--
--   text     to store, or false if nothing is left of the lane
--   allowed  how many tasks it lets start now
--   opens    from when it lets one, or NEVER
--   paused
--   expires  when to see whether anything is left of a lane without tasks, as a score
local function standingOf(gate)
  if gate.damaged then
    return {text = gate.text, allowed = 0, opens = NEVER}
  end
  local allowed, opens = allowance(gate)
  if gate.paused then
    allowed, opens = 0, NEVER
  end
  local stays = gate.waits or gate.fields ~= '' and withField(gate.fields, 's', nil) ~= ''
  local expires = stays and now or max(gate.snoozedUntil, fallsTo(gate.tally, 0))
  local text = (stays or gate.running > 0 or expires > now) and
    int(gate.running) .. (gate.waits and ' 1 ' or ' 0 ') .. spellTally(gate.tally) .. gate.fields
  return {text = text, allowed = allowed, opens = opens, paused = gate.paused, expires = expires > now and int(expires)}
end

local standings = {[true] = {}, [false] = {}}

-- standingAfter returns the standing of a stored gate once so many tasks have started,
-- or below zero ended. Lanes that are served together mostly have the same gate, so
-- it keeps its answers.
local function standingAfter(text, starts, waits)
  local byText = standings[waits][starts]
  if not byText then
    byText = {}
    standings[waits][starts] = byText
  end
  local standing = byText[text]
  if not standing then
    local gate = readGate(text)
    gate.waits = waits
    if starts > 0 then
      pass(gate, starts)
    else
      gate.running = max(gate.running + starts, 0)
    end
    standing = standingOf(gate)
    byText[text] = standing
  end
  return standing
end

-- standingAfterEnds returns the standing of a stored gate once so many runs have ended,
-- or nil if its lane may be waiting for that, and so has to be listed anew.
local function standingAfterEnds(text, ends)
  local waits = not find(text, ' 0 ', 1, true)
  if not waits or standingAfter(text, 0, true).opens < NEVER then
    return standingAfter(text, -ends, waits)
  end
end
