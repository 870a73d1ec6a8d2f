-- Enters names in the index.
--
-- KEYS   the index
-- ARGV   each name's field, and its time of entry

return once(function()
  call('HSET', KEYS[FIRST_KEY], unpack(ARGV, FIRST_ARG))
  return ''
end)
