-- Measures payloads, of any queues. It stands alone, without layout.lua.
--
-- KEYS    each one's payloads hash
-- ARGV    each one's id
-- Extra   each one's size: 0 if there is none, or its key is damaged

local sizes = {}
for i = 0, #KEYS - FIRST_KEY do
  local size = pcall('HSTRLEN', KEYS[FIRST_KEY + i], ARGV[FIRST_ARG + i])
  sizes[i + 1] = failed(size) and '0' or int(size)
end
return answer('', sizes)
