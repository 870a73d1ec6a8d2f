-- Extends leases, of any kind of name.
--
-- KEYS    the records
-- ARGV    the lease TTL, then each one's token
-- Reply   a byte for each: k kept, r revoked, - lost

local leaseTTL = tonumber(ARGV[FIRST_ARG])

-- noteWriting returns the revision and the body with the present time in them. A lease
-- that is renewed after its end may have met a clock that is ahead, which must show once
-- that is right again. A rate limit has no revision, and owes nothing while it is held.
local function noteWriting(revision, body)
  if revision == '0' then
    return revision, int(now) .. ' 0 ' .. (match(body, '%d+$') or '')
  end
  return int(max(revision + 1, now)), body
end

local function renew(key, holdersToken)
  local revision, token, heldUntil, body = match(read(key), HEADER .. '(.*)')
  if token == '0' and heldUntil ~= '0' then
    return 'r'
  elseif token ~= holdersToken or heldUntil == '0' then
    return '-'
  elseif heldUntil + 0 < now then
    revision, body = noteWriting(revision, body)
  end
  -- The record must outlast its lease. This comes first, because a full Redis
  -- checks only the first write of a script, and lets these two pass.
  local left = call('PTTL', key)
  if left < 0 then
    call('PERSIST', key)
  else
    call('PEXPIRE', key, int(max(left, math.ceil(2 * leaseTTL / 1000))))
  end
  call('SET', key, '1 ' .. revision .. ' ' .. token .. ' ' .. int(now + leaseTTL) .. ' ' .. body, 'KEEPTTL')
  return 'k'
end

local answers = {}
for i = 1, #KEYS - FIRST_KEY + 1 do
  answers[i] = renew(KEYS[FIRST_KEY + i - 1], ARGV[FIRST_ARG + i])
end
return answer(table.concat(answers))
