-- Reads the latest runs of one name. A plain LRANGE could go to a replica.
--
-- KEYS    the history
-- ARGV    the position of the oldest run that is wanted
-- Extra   the runs, newest first

return answer('', call('LRANGE', KEYS[FIRST_KEY], '0', ARGV[FIRST_ARG]))
