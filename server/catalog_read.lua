-- Reads the categories' handlers. Its keys and arguments are those of catalog.lua.
--
-- Extra   for each call the name's handler if it is a get, or else nothing

local handlers = {}
for i = FIRST_ARG + 1, #ARGV, 4 do
  handlers[#handlers + 1] = ARGV[i] == 'get' and call('HGET', KEYS[FIRST_KEY], ARGV[i + 1]) or ''
end
return answer('', handlers)
