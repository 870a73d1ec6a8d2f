-- The categories' handlers, and the names that are in use.
--
-- KEYS    the handlers (a hash), then the categories and the queues in use
--         (sorted sets, by the time of their last use)
-- ARGV    how long a name stays in use, in ms; then for each call its verb,
--         name, value and limit
-- Reply   a letter for each call: y, l (at the limit) or f (Redis is full)

local HANDLERS = KEYS[FIRST_KEY]
local IN_USE = {category = KEYS[FIRST_KEY + 1], queue = KEYS[FIRST_KEY + 2]}
local KEEP = ARGV[FIRST_ARG]

local function set(name, url, limit)
  if url == '' then
    writing()
    call('HDEL', HANDLERS, name)
  elseif call('HEXISTS', HANDLERS, name) == 0 and call('HLEN', HANDLERS) >= limit then
    return 'l'
  elseif not writing() then
    return 'f'
  else
    call('HSET', HANDLERS, name, url)
  end
  return 'y'
end

local function use(name, key, limit)
  if not writing() then
    return 'f'
  end
  local ms = math.floor(now / 1000)
  call('ZREMRANGEBYSCORE', key, '-inf', int(ms - KEEP))
  if not call('ZSCORE', key, name) and call('ZCARD', key) >= limit then
    return 'l'
  end
  call('ZADD', key, int(ms), name)
  call('PEXPIRE', key, KEEP)
  return 'y'
end

return once(function()
  local reply = {}
  for i = FIRST_ARG + 1, #ARGV, 4 do
    local verb, name, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    local limit = tonumber(ARGV[i + 3])
    reply[#reply + 1] = verb == 'set' and set(name, value, limit) or use(name, IN_USE[value], limit)
  end
  return table.concat(reply)
end)
