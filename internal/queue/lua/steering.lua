-- Changes of the gates: snoozes and limits.

-- snooze holds back a lane, or the gate whole or noLane, unless it is held longer.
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

-- countFromNow stores what a wrong clock had put ahead as it now counts.
function api.countFromNow()
  add(META, 'starts', spellTally(whole.tally))
  for name, text in pairs({snooze = settings[3], plain_snooze = settings[7]}) do
    local _, kept = readSnooze(text)
    add(META, name, kept or '0/0')
  end
  reviewCursor = '0'
end

-- setOwnLimit gives a lane a limit, or for "" the one that all have.
function api.setOwnLimit(name, text)
  local lane = changeGate(name)
  if not lane.damaged then
    lane.fields = withField(lane.fields, 'l', text ~= '' and text or nil)
    lane.limit = text ~= '' and readLimit(text) or laneLimit
    lane.tally = readTally(spellTally(lane.tally), lane.limit.per)
  end
  return lane
end

-- checkListing looks at some lanes, and has all listed anew if one has been lost.
function api.checkListing()
  local sample = read('HRANDFIELD', LANES, '8')
  for i, text in ipairs(valuesOf(LANES, sample)) do
    local gate = readGate(text)
    local belongs = gate.waits and standingOf(gate).opens < NEVER
    if belongs and not read('ZSCORE', READY, sample[i]) and not read('ZSCORE', RESTING, sample[i]) then
      reviewCursor = reviewCursor or '0'
    end
  end
end

-- review forgets some idle lanes, and lists some more anew after their limit or the
-- clock has changed. It returns whether any are left.
function api.review()
  local idle = read('ZRANGEBYSCORE', IDLE, '-inf', int(now), 'LIMIT', '0', int(BULK))
  api.load(idle)
  for _, name in ipairs(idle) do
    changeGate(name)
  end
  if reviewCursor then
    reviewCursor = scan('HSCAN', LANES, match(reviewCursor, '^%d+$') or '0', 100, function(name, text)
      loaded[name] = text
      changeGate(name)
    end)
    if reviewCursor == '0' then
      reviewCursor = nil
      remove(META, 'review')
    else
      add(META, 'review', reviewCursor)
    end
  end
  flush()
  return reviewCursor or #idle == BULK
end
