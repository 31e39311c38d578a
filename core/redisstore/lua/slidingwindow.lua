-- The sliding window. Its value is "S", then 16 bytes for each entry, oldest
-- first: when it comes back, and its units. Its mark is the start of an entry's
-- slot. A step changes one entry, so the others are copied as bytes.
local function slidingWindow(value, now, settling, cost, most, per, mark)
  -- log[i] is an entry's time, and log[i + 1] its units. It starts at byte 8i - 6.
  local log, first, last, used = nil, 1, -1, 0
  if value and #value % 16 == 1 and #value <= 1 + 61 * 16 and value:byte() == TAG_S then
    log, last = {struct.unpack('<' .. string.rep('d', (#value - 1) / 8), value, 2)}, (#value - 9) / 8
    local previous = 0
    for i = 1, last, 2 do
      local back, units = log[i], log[i + 1]
      if not (back > previous and units >= 1 and back % 1 + units % 1 == 0 and units <= MAX_USED) then
        used = 0
        break
      elseif back <= now then
        first = i + 2
      else
        used = used + units
      end
      previous = back
    end
    if used > MAX_USED or previous > MAX_TIME then
      used = 0
    end
  end
  local found, ends, width = UNUSED, 0, math.floor((per + 59) / 60)
  if used > 0 then
    found, ends = string.char(TAG_S, (last + 1) / 2) .. value, log[last]
  end

  local room = settling or used <= most
  if room and cost > 0 and used < MAX_USED then
    local back, units = math.max(now + per, ends), math.min(cost, MAX_USED - used)
    local kept = used > 0 and value:sub(8 * first - 6) or ''
    if used > 0 and ends >= back - back % width then -- the newest entry is in the same slot
      kept, units = kept:sub(1, -17), units + log[last + 1]
    end
    return found, true, 'S' .. kept .. struct.pack('<dd', back, units), back
  end

  if cost < 0 and used > 0 then
    for i = 1, last, 2 do
      if log[i] - log[i] % width == mark then
        local units = log[i + 1] + cost
        local rest = value:sub(1, 8 * i - 7) .. (units > 0 and struct.pack('<dd', log[i], units) or '') .. value:sub(8 * i + 10)
        if units <= 0 and i == last then
          ends = log[i - 2]
        end
        return found, true, #rest > 1 and rest or '', ends
      end
    end
  end
  return found, room
end
