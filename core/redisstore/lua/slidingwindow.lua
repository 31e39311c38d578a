-- The sliding window. Stored: "S", then for each entry, oldest first, when it
-- comes back and its units. The mark is the start of an entry's slot.

-- readLog returns the entries in one flat list, the index of the first that has
-- not come back, and the units from there on.
local function readLog(value, now)
  if not value or #value % 16 ~= 1 or #value > 1 + 61 * 16 or value:sub(1, 1) ~= 'S' then
    return {}, 1, 0
  end
  local log = {unpack('<' .. string.rep('d', (#value - 1) / 8), value, 2)}
  log[#log] = nil -- unpack ends with an offset
  local first, used, previous = 1, 0, 0
  for i = 1, #log, 2 do
    local back, units = log[i], log[i + 1]
    if not (back > previous and back <= MAX_TIME and units >= 1 and units <= MAX_USE - used and back % 1 + units % 1 == 0) then
      return {}, 1, 0
    elseif back <= now then
      first = i + 2
    else
      used = used + units
    end
    previous = back
  end
  return log, first, used
end

local function writeLog(log, first)
  return first < #log and pack('<c1' .. string.rep('d', #log - first + 1), 'S', spread(log, first))
end

local function slidingWindow(value, verb, now, _, capacity, per, cost, mark)
  local log, first, used = readLog(value, now)
  local last, width = #log, math.floor((per + 59) / 60)
  local ends = used > 0 and log[last - 1] or now

  local excess = used + needed(cost, capacity) - capacity
  if verb ~= ADJUST and excess > 0 then
    while excess > log[first + 1] do
      excess, first = excess - log[first + 1], first + 2
    end
    return nil, ends, used, log[first] - now
  end

  if verb ~= LOOK and cost > 0 then
    local back = math.max(now + per, ends) -- time may have run backwards
    local slot, charged = back - back % width, math.min(cost, MAX_USE - used)
    if charged == 0 then -- saturated
      back = ends
    elseif used > 0 and ends >= slot then
      log[last - 1], log[last] = back, log[last] + charged
    else
      log[last + 1], log[last + 2] = back, charged
    end
    return writeLog(log, first), back, used + charged, 0, charged, 0, slot
  end

  for i = 1, verb == ADJUST and cost < 0 and used > 0 and last or 0, 2 do
    if log[i] - log[i] % width == mark then
      log[i + 1] = log[i + 1] + cost
      if log[i + 1] <= 0 then
        table.remove(log, i)
        table.remove(log, i)
      end
      return writeLog(log, 1), log[#log - 1] or now, used, 0
    end
  end
  return nil, ends, used, 0
end
