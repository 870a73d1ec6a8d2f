-- Creates, replaces, moves and cancels tasks. put.lua has the arguments.

local WAS = {w = 'w', p = 'w', r = 'r', n = 'r', x = 'r', c = '-', d = 'd', ['!'] = '!'}

local function held(r)
  return r.state == 'r' or r.state == 'n' or r.state == 'c' or r.state == 'x'
end

local function unlist(id, r)
  if r.state == 'd' then
    remove(DEAD, id)
  elseif r.state == 'p' then
    remove(PARKED, spot(id, r))
  end
end

-- replace starts a new version of a task. If a run holds the id, the new
-- version stays in the record until that run ends.
local function replace(id, r, due, early)
  if not r and early == '0' then
    schedule(id, due)
  elseif r and held(r) then
    r.state = (r.state == 'c' or r.state == 'x') and 'x' or 'n'
    r.due, r.early, r.reason = due, early, ''
    store(id, r)
  else
    if r then
      unlist(id, r)
    end
    restart(id, due, early)
  end
end

local function cancel(id, r)
  remove(PAYLOADS, id)
  if r and held(r) then
    r.state = 'c'
    store(id, r)
    announce('cancel ' .. int(r.token))
    return
  end
  remove(WAITING, id)
  if r then
    unlist(id, r)
    remove(RECORDS, id)
  end
end

local function section(verb, first, count, answers)
  local ids, records = recordsOf(first, count)
  local scores = verb ~= 'put' and read('ZMSCORE', WAITING, unpack(ids))
  local creates = verb == 'put' or verb == 'add'
  local full = creates and not writing()
  local done = #answers
  for i = 1, count do
    local id, at = ids[i], first + 2 * count + i - 1
    local r = records[i] and decode(records[i])
    local was = r and WAS[r.state] or scores and scores[i] and 'w' or '-'
    if was == '!' then
      -- Left as it is.
    elseif verb == 'put' or verb == 'add' and (was == '-' or was == 'd') then
      if full then
        was = 'F'
      else
        add(PAYLOADS, id, ARGV[first + 2 * i - 1])
        replace(id, r, dueAt(at), '0')
      end
    elseif creates or was == '-' or verb == 'revive' and was ~= 'd' or verb == 'retry' and was == 'r' then
      -- Nothing to do.
    elseif verb == 'cancel' then
      cancel(id, r)
    elseif verb == 'reset' then
      replace(id, r, dueAt(at), '0')
    elseif verb == 'revive' or verb == 'retry' then
      replace(id, r, now, r and r.early or '0')
    elseif not r or r.state ~= 'r' then -- expedite
      replace(id, r, now, '1')
    end
    answers[done + i] = was
  end
  if additions[PAYLOADS] and tonumber(ARGV[ARG]) > largest then
    add(META, 'largest', ARGV[ARG])
  end
  flush()
end

return serve(function()
  local answers, i = {}, ARG + 1
  while ARGV[i] do
    local count = tonumber(ARGV[i + 1])
    section(ARGV[i], i + 2, count, answers)
    i = i + 2 + 3 * count
  end
  return concat(answers)
end)
