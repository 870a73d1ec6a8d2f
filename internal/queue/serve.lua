-- What the scripts share that change a queue once.

-- announce wakes the workers.
local function announce(message)
  publish(CHANNEL, message)
end

-- serve is once, with a first byte in the reply: '?' if the queue has yet to
-- be entered in the index, and '.' otherwise.
local function serve(apply, expand)
  return once(function()
    local reply = apply()
    return (version and not listed and '?' or '.') .. reply
  end, expand)
end
