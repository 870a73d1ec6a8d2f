-- Spends from quotas. A record is "1 <tally>", with the tally of strict.lua. Whatever
-- follows that after a space is kept, for later versions.
--
-- KEYS    each quota's record
-- ARGV    the lease TTL, which turn.lua reads; then for each quota n, per and the cost
-- Reply   a line for each, as in turn.lua; its times are microseconds from now:
--           +<spent> <until all is back>
--           -<spent> <until all is back> <until the cost fits> <until any is back>

local match = string.match
local records = call('MGET', unpack(KEYS, FIRST_KEY))
local rewritten = {} -- by key: what MGET gave is out of date

-- save stores a tally until it is empty, and returns whether it could.
local function save(key, tally, rest, new)
  local record = '1 ' .. spellTally(tally) .. rest
  local expiry = int(math.floor(fallsTo(tally, 0) / 1000) + 1)
  local saved
  if new then
    saved = set(true, key, record, 'PXAT', expiry, 'NX')
  else
    saved = set(false, key, record, 'PXAT', expiry)
  end
  rewritten[key] = saved and record
  return saved
end

-- wrongType answers for a key that MGET took for missing, if it is not.
local function wrongType(key)
  local value = pcall('GET', key)
  return failed(value) and unreadable(value)
end

local function spend(key, record, n, per, cost)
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
  if spends or tally.writtenAhead then
    if not save(key, tally, rest, not record) then
      return wrongType(key) or '!'
    end
  elseif not record and wrongType(key) then
    return wrongType(key)
  end

  local line
  if fits then
    line = format('+%d %d', tally.total, fallsTo(tally, 0) - now)
  else
    line = format('-%d %d %d %d', tally.total, fallsTo(tally, 0) - now,
      fallsTo(tally, math.max(n - cost, 0)) - now, fallsTo(tally, math.max(tally.total - 1, 0)) - now)
  end
  return tally.writtenAhead and format('@%d %s', tally.writtenAhead, line) or line
end

return once(function()
  local lines, a = {}, FIRST_ARG + 1
  for i = 1, #KEYS - FIRST_KEY + 1 do
    local key = KEYS[FIRST_KEY + i - 1]
    lines[i] = spend(key, rewritten[key] or records[i], tonumber(ARGV[a]), tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2]))
    a = a + 3
  end
  return table.concat(lines, '\n')
end)
