-- Steers a whole queue, a bounded step at a time.
--
-- ARGV    a verb, then the arguments of its function below
-- Reply   the numbers that the function returns

local acts = {}

function acts.listed()
  if version then
    listed = '1'
    add(META, 'listed', listed)
    flush()
  end
  return {}
end

function acts.pause()
  add(META, 'paused', '1')
  flush()
  return {}
end

function acts.resume()
  if paused then
    remove(META, 'paused')
    flush()
    announce('due')
  end
  return {}
end

-- Makes the longest dead due now. Returns how many were dead, how many it
-- looked at, and how many it revived.
function acts.revive(most)
  local dead, revived = read('ZCARD', DEAD), 0
  local ids = read('ZRANGE', DEAD, '0', math.min(tonumber(most), STEP) - 1)
  eachDead(ids, function(id, r)
    restart(id, now, r.early)
    revived = revived + 1
  end)
  return {dead, #ids, revived}
end

-- Gives a group's oldest parked tasks their due times back. Returns how many
-- were parked, and how many it freed. If most is 0, it frees as many as it may,
-- and no run that has already begun can park.
function acts.unpark(group, most)
  local low, high = format('[%015d', tonumber(group)), format('(%015d', group + 1)
  local parked, ids = read('ZLEXCOUNT', PARKED, low, high), {}
  for i, member in ipairs(read('ZRANGEBYLEX', PARKED, low, high, 'LIMIT', '0', most == '0' and STEP or math.min(tonumber(most), STEP))) do
    ids[i] = string.sub(member, 34)
    remove(PARKED, member)
  end
  for i, text in ipairs(#ids > 0 and read('HMGET', RECORDS, unpack(ids)) or {}) do
    local r = text and decode(text)
    if r and r.state == 'p' then
      r.state = 'w'
      store(ids[i], r)
      schedule(ids[i], r.due)
    end
  end
  if version and most == '0' then
    add(META, 'unparked', int(lastToken))
  end
  flush()
  return {parked, #ids}
end

return serve(function()
  return spell(acts[ARGV[ARG]](unpack(ARGV, ARG + 1)))
end)
