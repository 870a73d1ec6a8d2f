-- Extends leases.
--
-- ARGV    the lease, then the id and token of each run
-- Reply   a byte for each: k kept, c kept but its task is cancelled, - lost

return serve(function()
  local ends, ids, answers = int(now + tonumber(ARGV[ARG])), {}, {}
  for i = ARG + 1, #ARGV, 2 do
    ids[#ids + 1] = ARGV[i]
  end
  for i, text in ipairs(read('HMGET', RECORDS, unpack(ids))) do
    local state, token = match(text or '', '^([rncx]) (%d+) ')
    if token == ARGV[ARG + 2 * i] then
      add(RUNNING, ends, ids[i])
      answers[i] = (state == 'c' or state == 'x') and 'c' or 'k'
    else
      answers[i] = '-'
    end
  end
  flush()
  return concat(answers)
end)
