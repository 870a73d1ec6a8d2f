-- Spends from quotas. A record is "1 <tally>", with the tally of strict.lua. Whatever
-- follows that after a space is kept, for later versions.
--
-- KEYS    each quota's record
-- ARGV    the lease TTL, which turn.lua reads; then for each quota "<n> <per> <cost>"
-- Reply   a line for each, as in turn.lua; its times are microseconds from now:
--           +<spent> <until all is back>
--           -<spent> <until all is back> <until the cost fits> <until any is back>

local match, max = string.match, math.max

-- decide returns the line for a quota's question, given its record or nil. If the record is
-- to change, it also returns the new one and when that expires.
local function decide(record, question)
  local n, per, cost = match(question, '^(%d+) (%d+) (%d+)$')
  n, per, cost = tonumber(n), tonumber(per), tonumber(cost)
  local text, rest = '', ''
  if record then
    text, rest = match(record, '^1 (%S+)(.*)$')
  end
  local tally = text and readTally(text, per)
  if not tally then
    return unreadable(record)
  end

  local fits = cost == 0 or tally.total + cost <= n
  local spends = fits and cost > 0
  if spends then
    countStarts(tally, cost)
  end
  local emptyAt = fallsTo(tally, 0)
  local line
  if fits then
    line = format('+%d %d', tally.total, emptyAt - now)
  else
    line = format('-%d %d %d %d', tally.total, emptyAt - now,
      fallsTo(tally, max(n - cost, 0)) - now, fallsTo(tally, max(tally.total - 1, 0)) - now)
  end
  if tally.writtenAhead then
    line = format('@%d %s', tally.writtenAhead, line)
  elseif not spends then
    return line
  end
  return line, '1 ' .. spellTally(tally) .. rest, int(math.floor(emptyAt / 1000) + 1)
end

-- decideNew is decide for a name without a record. Many ask the same, and get the same.
local decided = {}
local function decideNew(question)
  decided[question] = decided[question] or {decide(nil, question)}
  return unpack(decided[question])
end

-- wrongType answers for a key that MGET took for missing, if it is not.
local function wrongType(key)
  local value = pcall('GET', key)
  return failed(value) and unreadable(value)
end

-- spend returns the line, and the record if it has stored one.
local function spend(key, record, question)
  if record then
    local line, changed, expiry = decide(record, question)
    if changed then
      set(false, key, changed, 'PXAT', expiry)
    end
    return line, changed
  end
  local line, first, expiry = decideNew(question)
  if not first then
    return wrongType(key) or line
  elseif not set(true, key, first, 'PXAT', expiry, 'NX') then
    return wrongType(key) or '!'
  end
  return line, first
end

return once(function()
  local records = call('MGET', unpack(KEYS, FIRST_KEY))
  local lines, stored = {}, {}
  for i = 1, #KEYS - FIRST_KEY + 1 do
    local key = KEYS[FIRST_KEY + i - 1]
    local line, record = spend(key, stored[key] or records[i], ARGV[FIRST_ARG + i])
    lines[i] = line
    stored[key] = record or stored[key] -- what MGET gave is then out of date
  end
  return table.concat(lines, '\n')
end)
