-- Extends leases.
--
-- ARGV    the lease, then the id and token of each run
-- Reply   a byte for each: k kept, c kept but its task is cancelled, - lost

local ends, ids = int(now + tonumber(ARGV[ARG])), {}
for i = ARG + 1, #ARGV, 2 do
  ids[#ids + 1] = ARGV[i]
end

local answers, leases = {}, {}
for i, text in ipairs(call('HMGET', RECORDS, unpack(ids))) do
  local state, token = match(text or '', '^([rncx]) (%d+) ')
  if token == ARGV[ARG + 2 * i] then
    leases[#leases + 1] = ends
    leases[#leases + 1] = ids[i]
    answers[i] = (state == 'c' or state == 'x') and 'c' or 'k'
  else
    answers[i] = '-'
  end
end
if #leases > 0 then
  -- A full Redis checks only the first write of a script, and lets a removal pass.
  call('ZREM', RUNNING, '')
  call('ZADD', RUNNING, unpack(leases))
end
return answer(concat(answers))
