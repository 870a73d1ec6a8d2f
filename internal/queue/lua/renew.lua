-- Extends leases.
--
-- ARGV    the lease, then the id and token of each run
-- Reply   a byte for each: k kept, r refused since its task is cancelled, - lost

local ends, ids = int(now + tonumber(ARGV[ARG])), {}
for i = ARG + 1, #ARGV, 2 do
  ids[#ids + 1] = ARGV[i]
end

local answers, leases = {}, {}
for i, text in ipairs(call('HMGET', RECORDS, unpack(ids))) do
  local phase, token = string.match(text or '', '^([rncx]) (%d+) ')
  if token ~= ARGV[ARG + 2 * i] then
    answers[i] = '-'
  elseif phase == 'c' or phase == 'x' then
    answers[i] = 'r'
  else
    answers[i] = 'k'
    leases[#leases + 1] = ends
    leases[#leases + 1] = ids[i]
  end
end
if #leases > 0 then
  -- A full Redis checks only the first write of a script, and lets a removal pass.
  call('ZREM', RUNNING, '')
  call('ZADD', RUNNING, unpack(leases))
  if now > clock then
    call('HSET', META, 'clock', int(now))
  end
end
return answer(table.concat(answers))
