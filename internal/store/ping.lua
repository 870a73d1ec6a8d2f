-- Makes one write, to its own resend record. A server that refuses writes for any
-- reason but memory makes it fail.
--
-- KEYS    a key that is not touched; it shows whether the server has slots
-- Reply   "full", or nothing

return once(function()
  return writing() and '' or 'full'
end)
