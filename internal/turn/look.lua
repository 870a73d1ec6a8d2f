-- Reads records and some of their annexes, and renews the expiry of some.
--
-- KEYS    so many records; so many annexes; then the history and the annex of each
--         record that is renewed
-- ARGV    the number of records; the number of annexes; then for each record that is
--         renewed its position among them, and how long its keys are kept, in ms
-- Extra   each record, as read gives it, and then each annex; empty if there is none

local records = tonumber(ARGV[FIRST_ARG])
local annexes = tonumber(ARGV[FIRST_ARG + 1])
local values = readAll(FIRST_KEY, FIRST_KEY + records - 1)

local keyAt = FIRST_KEY + records
if annexes > 0 then
  local found = call('MGET', unpack(KEYS, keyAt, keyAt + annexes - 1))
  for i = 1, annexes do
    values[records + i] = found[i] or ''
  end
  keyAt = keyAt + annexes
end

for argAt = FIRST_ARG + 2, #ARGV, 2 do
  local position = tonumber(ARGV[argAt])
  local ttl = ARGV[argAt + 1]
  local historyKey = KEYS[keyAt]
  local annexKey = KEYS[keyAt + 1]
  if match(values[position], HEADER) then
    call('PEXPIRE', KEYS[FIRST_KEY + position - 1], ttl)
    call('PEXPIRE', historyKey, ttl)
    call('PEXPIRE', annexKey, ttl)
  end
  keyAt = keyAt + 2
end
return answer('', values)
