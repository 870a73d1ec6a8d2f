-- Reads records, and starts the lives of some anew.
--
-- KEYS    so many records, then the history of each one that is touched
-- ARGV    the number of records; then for each one that is touched its position
--         among them, and how long it and its history are kept, in ms
-- Extra   each record, as read gives it, or empty if there is none

local count = tonumber(ARGV[FIRST_ARG])
local records = readAll(FIRST_KEY, FIRST_KEY + count - 1)

local history = FIRST_KEY + count
for i = FIRST_ARG + 1, #ARGV, 2 do
  local position, ttl = tonumber(ARGV[i]), ARGV[i + 1]
  if match(records[position], HEADER) then
    call('PEXPIRE', KEYS[FIRST_KEY + position - 1], ttl)
    call('PEXPIRE', KEYS[history], ttl)
  end
  history = history + 1
end
return answer('', records)
