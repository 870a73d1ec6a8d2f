-- Reads a page of an index. A plain HSCAN could go to a replica, which may be empty.
--
-- KEYS    the index
-- ARGV    the cursor
-- Reply   the next cursor
-- Extra   fields and their times

local page = call('HSCAN', KEYS[FIRST_KEY], ARGV[FIRST_ARG], 'COUNT', '2000')
return answer(page[1], page[2])
