-- Opens the lanes of a queue in format 2, unless the caller has left out their keys.

if version == '2' and LANES then
  lanes = openLanes()
  if not lanes then
    return redis.error_reply('UNREADABLE its meta hash is damaged')
  end
end
