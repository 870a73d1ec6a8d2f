-- Reads records.
--
-- ARGV    ids
-- Extra   the record of each, or empty if it has none

local records = call('HMGET', RECORDS, unpack(ARGV, ARG))
for i = 1, #ARGV - ARG + 1 do
  records[i] = records[i] or ''
end
return answer('', records)
