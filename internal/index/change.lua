-- Changes entries of an index.
--
-- KEYS    the index
-- ARGV    for each change a verb, a field and a time:
--           enter    stores the time
--           restore  stores it, if the field is missing
--           remove   deletes the field, unless its time is later
-- Reply   a byte for each: + done, ! Redis is full

local INDEX = KEYS[FIRST_KEY]

local function change(verb, field, at)
  local entered = verb ~= 'enter' and call('HGET', INDEX, field)
  if verb == 'remove' then
    if entered and (tonumber(entered) or 0) <= tonumber(at) then
      writing()
      call('HDEL', INDEX, field)
    end
  elseif not entered then
    if not writing() then
      return '!'
    end
    call('HSET', INDEX, field, at)
  end
  return '+'
end

return once(function()
  local answers = {}
  for i = FIRST_ARG, #ARGV, 3 do
    answers[#answers + 1] = change(ARGV[i], ARGV[i + 1], ARGV[i + 2])
  end
  return table.concat(answers)
end)
