-- What the shortcuts of edit.lua share, and the one for the usual call: puts of plain
-- tasks that have no record. It comes before all else, because defining a script's
-- functions costs as much as such a call does. edit.lua has the arguments.

-- putsKind says which shortcut may apply. All of them take one section of puts.
local putsKind = SHORTCUTS and version and tonumber(ARGV[ARG]) <= largest and ARGV[ARG + 1]
local PUTS, FIRST_PAIR = tonumber(ARGV[ARG + 4]), ARG + 5
local LAST_PAIR = FIRST_PAIR + 2 * PUTS - 1
local PLUS = 43 -- the byte that starts a due time from now

-- readPuts returns the ids, their records, and whether there are none of those.
local function readPuts()
  local ids = listWithRoom(PUTS)
  for i = 1, PUTS do
    ids[i] = ARGV[FIRST_PAIR + 2 * i - 2]
  end
  local records = call('HMGET', RECORDS, unpack(ids))
  for i = 1, PUTS do
    if records[i] then
      return ids, records, false
    end
  end
  return ids, records, true
end

-- putPayloads stores the payloads, if Redis has room. As the first write it finds that
-- out, which saves the command that writing() would spend.
local function putPayloads()
  if room == nil and not failed(pcall('HSET', PAYLOADS, unpack(ARGV, FIRST_PAIR, LAST_PAIR))) then
    room = true
    return true
  end
  return writing() and call('HSET', PAYLOADS, unpack(ARGV, FIRST_PAIR, LAST_PAIR))
end

if putsKind == 'plain' then
  local ids, _, areNew = readPuts()

  local function putNewTasks()
    local entries, soonest = listWithRoom(2 * PUTS), tonumber(ARGV[ARG + 2]) or math.huge
    local when, dueText
    for i = 1, PUTS do
      if ARGV[LAST_PAIR + i] ~= when then
        when = ARGV[LAST_PAIR + i]
        dueText = when
        if string.byte(when) == PLUS then
          local due = now + tonumber(string.sub(when, 2))
          dueText = int(due)
          soonest = due < soonest and due or soonest
        end
      end
      entries[2 * i - 1], entries[2 * i] = dueText, ids[i]
    end
    local first = call('ZRANGE', WAITING, '0', '0', 'WITHSCORES')[2]

    if not putPayloads() then
      return status() .. string.rep('F', PUTS)
    end
    call('ZADD', WAITING, unpack(entries))
    if not first or soonest < score(first) then
      wakeWorkers()
    end
    return status() .. string.rep('-', PUTS)
  end

  if areNew then
    return once(putNewTasks)
  end
end
