-- Ends runs, sees to the queue, and claims tasks. step_arguments.lua has the arguments.

-- tellCrowd spares the other idle workers their looks, when nothing is left to start.
local function tellCrowd(wake)
  publish(CHANNEL, 'taken ' .. crowdLabel .. ' ' .. int(min(wake - now, MINUTE)))
end

-- look claims up to so many tasks. It returns how many, and when to look again.
local function look(wanted, firstLapse, knownStart)
  local wake = NEVER
  if mendCursor ~= '' then
    mendCursor = mend(mendCursor)
    wake = mendCursor ~= '0' and now or NEVER
  end
  if firstLapse <= now then
    reap()
    firstLapse = lowest(RUNNING)
  end
  if lanes and lanes.review() then
    wake = now
  end
  if lanes and recheckCursor and schedules().recheck(recheckCursor) then
    wake = now
  end

  local claimed, firstEnd, nextStart = 0, NEVER, NEVER
  if not paused then
    claimed, firstEnd = claim(wanted)
    local likelyMore = claimed == wanted and crowdLabel == '' -- which saves a command
    nextStart = lanes and lanes.nextStart() or likelyMore and now or lowest(WAITING)
  end
  soonerStart = soonerStart and nextStart < knownStart -- or else this call has taken it

  if keepDead > 0 then
    wake = min(wake, sweep(DEAD, 'd', keepDead))
  end
  if lanes then
    local expiry = sweep(DONE, 'k', 0)
    wake = min(wake, expiry <= now and now or expiry + SECOND) -- a second's worth at a time
  end
  return claimed, max(min(wake, firstLapse, firstEnd, nextStart), now)
end

local function apply()
  local wanted = 0
  for i = FIRST_LEASE + 1, #ARGV, 2 do
    wanted = wanted + tonumber(ARGV[i])
  end
  local clockAhead = wanted > 0 and clock > now + CLOCK_TOLERANCE and correctClock() or 0
  local firstLapse = lowest(RUNNING)
  local knownStart = lanes and ENDED > 0 and wanted > 0 and lanes.nextStart() or NEVER -- to idle workers
  local answers = ENDED > 0 and finish() or ''
  local claimed, wake = 0, NEVER
  if wanted > 0 then
    claimed, wake = look(wanted, firstLapse, knownStart > now and knownStart or NEVER)
  end
  if crowdLabel ~= '' and wake > now then
    tellCrowd(wake)
  end
  return answers .. format(' %d %d %d %d %d ', extras > 0 and base or 0, claimed, now, wake == NEVER and 0 or wake, clockAhead) ..
    (mendCursor ~= '' and mendCursor or '0')
end

-- recall finds again what a call whose reply was lost has claimed and buried.
-- Nobody has renewed those leases, so their ends give them away. The reply may
-- have been too large to arrive in time, so this one withholds most payloads.
local function recall(reply)
  local first, count, at = match(reply, '^[^ ]* (%d+) (%d+) (%d+) ')
  if not first then
    return
  end
  local token, lastClaimed = tonumber(first), tonumber(first) + tonumber(count)
  local bytesLeft = 65536

  local function gather(key, when, lowToken, highToken)
    for _, id in ipairs(call('ZRANGEBYSCORE', key, int(when), int(when))) do
      local text = call('HGET', RECORDS, id)
      local its = text and decode(text).token
      if its and its >= lowToken and its <= min(highToken, lastClaimed) then
        local size = key == RUNNING and call('HSTRLEN', PAYLOADS, id) or 0
        if size > bytesLeft then
          addToReply(id, '~' .. text, '')
        else
          bytesLeft = bytesLeft - size
          addToReply(id, text, size > 0 and call('HGET', PAYLOADS, id) or '')
        end
      end
    end
  end

  gather(DEAD, tonumber(at), token, token)
  for i = FIRST_LEASE, #ARGV, 2 do
    local lease, wanted = tonumber(ARGV[i]), tonumber(ARGV[i + 1])
    gather(RUNNING, tonumber(at) + lease, token + 1, token + wanted)
    token = token + wanted
  end
end

return changeOnce(apply, function(reply, isStored)
  if isStored then
    recall(reply)
  end
  return extra
end)
