-- The fixed window, and the calendar's, whose per reaches to its next midnight.
-- Stored: "W", ends, used. The mark is the window's end.

local function fixedWindow(value, verb, now, _, capacity, per, cost, mark)
  local ends, used = now + per, 0
  if value and #value == 17 then
    local tag, e, u = unpack('<c1dd', value)
    if tag == 'W' and e > now and e <= MAX_TIME and u >= 1 and u <= MAX_USE and e % 1 + u % 1 == 0 then
      ends, used = e, u
    end
  end

  local charged = 0
  if verb ~= ADJUST and used + needed(cost, capacity) > capacity then
    return nil, ends, used, ends - now
  elseif verb ~= LOOK and cost > 0 then
    charged = math.min(cost, MAX_USE - used)
    used = used + charged
  elseif verb == ADJUST and cost < 0 and used > 0 and mark == ends then
    used = math.max(used + cost, 0)
  else
    return nil, ends, used, 0
  end
  return used > 0 and pack('<c1dd', 'W', ends, used), ends, used, 0, charged, 0, ends
end
