-- A tally of recent starts, for a limit that no span of length `per` may exceed.
--
-- Starts are counted in buckets of a sixteenth of `per`, and a bucket is dropped
-- `per` after its last start. So a tally has a bounded size, and a start comes back
-- at most a sixteenth late. It is stored as nothing if it is empty, and otherwise as
--
--   <total>:<time>:<count>    the newest bucket: its last start, and how many
--   ;<time>:<count> ...       the others, oldest first
--
-- Times are in microseconds.

-- readTally returns what still counts of a stored tally, or nil if it is damaged.
-- Starts that a wrong clock has put over a minute ahead count from now. The tally
-- then has writtenAhead, the time of the last of them, and must be stored again.
local function readTally(text, per)
  local tally = {per = per, total = 0, last = 0, count = 0, older = ''}
  if text == '' then
    return tally
  end
  local total, last, count, older = string.match(text, '^(%d+):(%d+):(%d+)([%d:;]*)$')
  if not total then
    return nil
  end
  last = tonumber(last)
  if last + per <= now or per == 0 then
    return tally
  end
  tally.total = tonumber(total)
  if last > now + CLOCK_TOLERANCE then
    tally.writtenAhead = last
    tally.last, tally.count = now, tally.total
    return tally
  end
  while older ~= '' do
    local at, starts, rest = string.match(older, '^;(%d+):(%d+)()')
    if not at then
      return nil
    elseif tonumber(at) + per > now then
      break
    end
    tally.total = tally.total - tonumber(starts)
    older = string.sub(older, rest)
  end
  tally.last, tally.count, tally.older = last, tonumber(count), older
  return tally
end

local function spellTally(tally)
  if tally.total == 0 then
    return ''
  end
  return format('%d:%d:%d', tally.total, tally.last, tally.count) .. tally.older
end

-- countStarts adds so many starts, now.
local function countStarts(tally, starts)
  local width = tally.per / 16
  if tally.count > 0 and math.floor(now / width) > math.floor(tally.last / width) then
    tally.older = tally.older .. format(';%d:%d', tally.last, tally.count)
    tally.count = 0
  end
  tally.last = math.max(tally.last, now)
  tally.count = tally.count + starts
  tally.total = tally.total + starts
end

-- fallsTo returns when the tally will hold no more than so many starts.
local function fallsTo(tally, most)
  local total = tally.total
  if total <= most then
    return now
  elseif most >= tally.count then
    for at, starts in string.gmatch(tally.older, ';(%d+):(%d+)') do
      total = total - tonumber(starts)
      if total <= most then
        return tonumber(at) + tally.per
      end
    end
  end
  return tally.last + tally.per
end
