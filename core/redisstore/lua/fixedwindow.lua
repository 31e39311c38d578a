-- The fixed window. On the calendar, per is the time left until the next renewal.
-- Its value is "W", the window's end, and the units used. Its mark is the end.
local function fixedWindow(value, now, settling, cost, most, per, mark)
  local found, ends, used = UNUSED, now + per, 0
  if value and #value == 17 then
    local tag, e, u = struct.unpack('<Bdd', value)
    if tag == TAG_W and e > now and e <= MAX_TIME and u >= 1 and u <= MAX_USED and e % 1 + u % 1 == 0 then
      found, ends, used = value, e, u
    end
  end

  local room = settling or used <= most
  if not room or cost == 0 or cost < 0 and (used == 0 or mark ~= ends) then
    return found, room
  end
  used = used + cost
  return found, true, used > 0 and struct.pack('<Bdd', TAG_W, ends, used < MAX_USED and used or MAX_USED) or '', ends
end
