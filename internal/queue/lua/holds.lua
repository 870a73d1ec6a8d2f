-- The end of openLanes in the script that inspects a queue.

api.laneLimit = laneLimit

-- holdOf returns what keeps a gate from starting a task, and until when (0 if that is
-- not known), as inspect.go names them.
function api.holdOf(gate)
  if gate == whole then
    whole.running = read('ZCARD', RUNNING)
  end
  if gate.damaged then
    return 'damaged', 0
  elseif gate.paused then
    return 'paused', 0
  elseif gate.snoozedUntil > now then
    return 'snoozed', gate.snoozedUntil
  end
  local allowed, opens = allowance(gate)
  if allowed > 0 then
    return '', 0
  elseif opens == NEVER then
    return 'running', 0
  end
  return 'starts', opens
end
