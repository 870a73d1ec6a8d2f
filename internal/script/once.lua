-- Makes a call take effect once, however often it is sent.
--
-- KEYS[1]  the resend record of the call's sequence: "<number> <reply>" of its
--          last call that wrote, or "<number>" of one that must never run
-- ARGV[1]  the number of this call in the sequence
-- ARGV[2]  first   nothing has been sent under this number
--          again   a copy may have run, or may still arrive
--          inquire tell what became of the call, and never run it
-- ARGV[3]  write   write something in any case, for a WAIT to count
--          info    the same, and add the state of replication to the result
--          or empty
-- Result   as in prelude.lua; only {now} if the call never ran, and now never will

FIRST_KEY, FIRST_ARG = 2, 4
local RECORD, NUMBER, SEND = KEYS[1], ARGV[1], ARGV[2]
local RECORD_MS = '60000' -- RecordTTL

-- writing must be called before any write. It returns whether Redis has room
-- for new work. Either way later writes go through, because a full Redis
-- checks only the first write of a script, and lets a removal pass. A script whose
-- own first write has shown that there is room may set `room` itself.
local room
local function writing()
  if room == nil then
    room = not failed(pcall('SET', RECORD, NUMBER, 'PX', RECORD_MS))
    if not room then
      call('DEL', RECORD)
    end
  end
  return room
end

-- set is writing and then SET, a command cheaper. It returns whether it wrote:
-- with NX it may not, and new work is not written to a full Redis.
local function set(new, ...)
  if room == nil then
    local result = pcall('SET', ...)
    if not failed(result) then
      room = result and true or nil
      return room
    end
  end
  return (writing() or not new) and call('SET', ...)
end

-- once runs apply, which returns the reply as a string, unless this call has
-- run before. Bulky results stay out of the stored reply: expand, if given, is
-- called with the reply and whether it is a stored one, and returns the extra.
local function once(apply, expand)
  local replication
  if ARGV[3] == 'info' then
    replication = pcall('INFO', 'replication')
    replication = failed(replication) and replication.err or replication
  end

  local last = call('GET', RECORD)
  if last then
    local number = string.match(last, '^%d+')
    if number == NUMBER and #last > #number then
      local stored = string.sub(last, #number + 2)
      call('PEXPIRE', RECORD, RECORD_MS)
      return answer(stored, expand and expand(stored, true), replication)
    elseif tonumber(number) >= tonumber(NUMBER) then
      return {now}
    end
  end

  if SEND ~= 'first' then
    writing()
  end
  if SEND == 'inquire' then
    call('SET', RECORD, NUMBER, 'PX', RECORD_MS)
    return {now}
  end
  local reply = apply()
  if ARGV[3] ~= '' then
    writing()
  end
  if room ~= nil then
    call('SET', RECORD, NUMBER .. ' ' .. reply, 'PX', RECORD_MS)
  end
  return answer(reply, expand and expand(reply, false), replication)
end
