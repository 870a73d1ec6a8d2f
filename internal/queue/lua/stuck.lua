-- countStuck returns how many runs are stuck. It calls gone, if given, with the ids
-- of those that were, and have since ended or been cancelled.
local function countStuck(gone)
  local marks, count = read('HGETALL', STUCK), 0
  for i = 1, #marks, 2 do
    local text = read('HGET', RECORDS, marks[i])
    local r = text and decode(text) or {}
    if (r.phase == 'r' or r.phase == 'n') and marks[i + 1] == format('%d %d', r.token, r.attempt) then
      count = count + 1
    elseif gone then
      gone(marks[i])
    end
  end
  return count
end
