-- Limits and snoozes, as the queue and each lane have them. A gate is a table of
--
--   limit         running, starts and per; stored as "<running>/<starts>/<per>"
--   running       how many tasks are
--   tally         of recent starts
--   snoozedUntil  stored as "<since>/<length>"
--
-- This file begins the inside of openLanes, of openGates and of lane_drain.lua; see scripts.go.

local NO_LIMIT = {running = 0, starts = 0, per = 0}

-- readLimit returns nil for a damaged limit.
local function readLimit(text)
  if not text then
    return NO_LIMIT
  end
  local running, starts, per = match(text, '^(%d+)/(%d+)/(%d+)$')
  return running and {running = tonumber(running), starts = tonumber(starts), per = tonumber(per)}
end

-- readSnooze returns when a snooze ends, or nil if it is damaged, and the text to
-- keep of it. One that a wrong clock has put ahead counts from now.
local function readSnooze(text)
  if not text then
    return 0
  end
  local since, length = match(text, '^(%d+)/(%d+)$')
  if not since then
    return nil
  end
  since, length = tonumber(since), tonumber(length)
  if since > now + CLOCK_TOLERANCE then
    since = now
  end
  return since + length, since + length > now and format('%d/%d', since, length) or nil
end

-- allowance returns how many tasks a gate lets start now, and from when it lets
-- one: NEVER if a run has to end first.
local function allowance(gate)
  local limit = gate.limit
  local places = limit.running > 0 and limit.running - gate.running or NEVER
  local starts = limit.starts > 0 and limit.starts - gate.tally.total or NEVER
  if places <= 0 then
    return 0, NEVER
  elseif starts <= 0 then
    return 0, max(gate.snoozedUntil, fallsTo(gate.tally, limit.starts - 1))
  elseif gate.snoozedUntil > now then
    return 0, gate.snoozedUntil
  end
  return min(places, starts), now
end

-- pass counts tasks that start.
local function pass(gate, starts)
  gate.running = gate.running + starts
  if gate.limit.starts > 0 and starts > 0 then
    countStarts(gate.tally, starts)
  end
end
