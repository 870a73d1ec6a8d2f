-- Runs Redis scripts on this Lua, with values converted as Dragonfly does. All
-- that is read and written is RESP.
--
-- In   an array: the source, the number of keys, the keys and the arguments
-- Out  any number of "+call" and a command, after each of which its reply is read;
--      then "+return" and the script's result

local function read()
  local line = io.read('l') or os.exit()
  local kind, rest = line:sub(1, 1), line:sub(2, -2)
  if kind == '_' or rest == '-1' and kind ~= ':' and kind ~= ',' then
    return false
  elseif kind == '+' then
    return {ok = rest}
  elseif kind == '-' then
    return {err = rest}
  elseif kind == ':' then
    return tonumber(rest)
  elseif kind == ',' then
    return rest
  elseif kind == '$' or kind == '=' then
    return io.read(rest + 2):sub(kind == '=' and #'txt:' + 1 or 1, -3)
  end
  local items = {}
  for i = 1, kind == '%' and 2 * rest or tonumber(rest) do
    items[i] = read()
  end
  return items
end

local function write(value)
  if type(value) == 'string' then
    io.write('$', #value, '\r\n', value, '\r\n')
  elseif math.type(value) == 'integer' or value == true then
    io.write(':', value == true and 1 or value, '\r\n')
  elseif math.type(value) == 'float' then
    io.write(string.format(',%.17g\r\n', value))
  elseif type(value) ~= 'table' then
    io.write('$-1\r\n')
  elseif value.err or value.ok then
    io.write(value.err and '-' or '+', ((value.err or value.ok):gsub('[\r\n]', ' ')), '\r\n')
  else
    io.write('*', #value, '\r\n')
    for i = 1, #value do
      write(value[i])
    end
  end
end

local function send(kind, value)
  write({ok = kind})
  write(value)
  io.flush()
end

-- score makes a number of a score, and an integer if it is whole.
local function score(text)
  if not text then
    return false
  end
  local n = tonumber(text) or (text == '-inf' and -math.huge or math.huge)
  return math.tointeger(n) or n
end

-- scoredMembers takes pairs that are nested, as in RESP3, or flat.
local function scoredMembers(reply)
  local flat = {}
  for _, item in ipairs(reply) do
    for _, part in ipairs(type(item) == 'table' and item or {item}) do
      flat[#flat + 1] = #flat % 2 == 1 and score(part) or part
    end
  end
  return flat
end

local function withScoresAsNumbers(command, reply)
  local name = command[1]:upper()
  if name:sub(1, 1) ~= 'Z' or type(reply) == 'table' and reply.err then
    return reply
  elseif name == 'ZSCORE' or name == 'ZINCRBY' then
    return score(reply)
  elseif name == 'ZMSCORE' then
    for i = 1, #reply do
      reply[i] = score(reply[i])
    end
    return reply
  end
  local scored = name == 'ZPOPMIN' or name == 'ZPOPMAX'
  for i = 5, name:find('RANGE') and #command or 0 do
    scored = scored or command[i]:upper() == 'WITHSCORES'
  end
  return scored and scoredMembers(reply) or reply
end

local redis = {}

function redis.pcall(...)
  local command = table.pack(...)
  for i = 1, command.n do
    local arg = command[i]
    if type(arg) == 'number' then
      command[i] = string.format(math.type(arg) == 'integer' and '%d' or '%.17g', arg)
    elseif type(arg) ~= 'string' then
      error('argument ' .. i .. ' of a command is a ' .. type(arg), 2)
    end
  end
  send('call', command)
  return withScoresAsNumbers(command, read())
end

function redis.call(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then
    error(reply)
  end
  return reply
end

function redis.error_reply(text)
  return {err = text}
end

-- A script sees only what every server's Lua has.
local globals = {redis = redis}
for name in ([[assert error getmetatable ipairs math next pairs pcall rawequal rawget rawset select
    setmetatable string table tonumber tostring type xpcall]]):gmatch('%a+') do
  globals[name] = _G[name]
end
local function refuseGlobal(_, name)
  error('there is no global ' .. name, 2)
end
setmetatable(globals, {__index = refuseGlobal, __newindex = refuseGlobal})

local compiled = {}

local function run(request)
  local source, keyCount = request[1], tonumber(request[2])
  rawset(globals, 'KEYS', table.move(request, 3, 2 + keyCount, 1, {}))
  rawset(globals, 'ARGV', table.move(request, 3 + keyCount, #request, 1, {}))
  compiled[source] = compiled[source] or assert(load(source, '=script', 't', globals))
  return compiled[source]()
end

while true do
  local ok, result = pcall(run, read())
  if not ok and type(result) ~= 'table' then
    result = {err = 'ERR ' .. _VERSION .. ': ' .. result}
  end
  send('return', result)
end
