-- Reads tasks.
--
-- ARGV    how much of each payload is wanted (0: all), then ids
-- Extra   for as many of the first ids as fit in a reply: the record (empty if
--         there is none), the score in the waiting set (likewise) and the payload

local FETCH_BYTES = 1048576 -- of payloads in one reply

local clip, ids = tonumber(ARGV[ARG]), {unpack(ARGV, ARG + 1)}
local count, found = fitting(ids, FETCH_BYTES), {}
local records = read('HMGET', RECORDS, unpack(ids, 1, count))
local scores = read('ZMSCORE', WAITING, unpack(ids, 1, count))
local payloads = read('HMGET', PAYLOADS, unpack(ids, 1, count))
for i = 1, count do
  found[3 * i - 2] = records[i] == '' and '!' or records[i] or ''
  found[3 * i - 1] = scores[i] or ''
  found[3 * i] = clip > 0 and string.sub(payloads[i] or '', 1, clip) or payloads[i] or ''
end
return answer('', found)
