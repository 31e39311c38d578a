-- The token bucket and, with a maxDelay, the leaky bucket. Stored: "B", seen,
-- ends, slack, and the n and capacity of the plan that last asked. In use are
-- exactly units + ticks/per. The marks are ends, slack and n.

-- refill is the microseconds that a use takes to come back, rounded up, and the
-- ticks of that rounding.
local function refill(units, ticks, n, per)
  local time, rest = muldiv(units, per, ticks, n)
  if rest > 0 then
    return time + 1, n - rest
  end
  return time, 0
end

local function bucket(value, verb, now, n, capacity, per, cost, mark1, mark2, mark3, maxDelay)
  local seen, units, ticks, changed = now, 0, 0, false
  if value and #value == 41 then
    local tag, s, ends, slack, oldN, oldCapacity = unpack('<c1ddddd', value)
    if tag == 'B' and ends > now and s >= 0 and s < ends and ends - s <= MAX_DEBT and ends <= MAX_TIME
        and slack >= 0 and slack < oldN and oldN <= 1e12 and oldCapacity >= 1 and oldCapacity <= 1e12
        and s % 1 + ends % 1 + slack % 1 + oldN % 1 + oldCapacity % 1 == 0 then
      seen = s > now and s or now
      units, ticks = muldiv(ends - seen, oldN, -slack, per)
      if units > MAX_USE then -- not valid either
        seen, units, ticks = now, 0, 0
      elseif verb == ADJUST then -- settling is no decision: the plan stays
        n, capacity = oldN, oldCapacity
      elseif n ~= oldN or capacity ~= oldCapacity then
        changed = true
        if (n < oldN or capacity < oldCapacity) and units >= capacity then
          units, ticks = capacity, 0
        end
      end
    end
  end
  local partial = ticks > 0 and 1 or 0

  local wait, delay, queueSlack, charged = 0, 0, 0, 0
  if maxDelay then
    delay, queueSlack = refill(units, ticks, n, per)
  end
  if verb ~= ADJUST then
    local excess = units + needed(cost, capacity) - capacity
    if excess + partial > 0 then
      wait = seen - now + refill(excess, ticks, n, per)
    end
    if maxDelay and delay > maxDelay then
      wait = math.max(wait, seen - now + delay - maxDelay)
    end
  end

  if cost > 0 and verb ~= LOOK and wait == 0 then
    charged = cost
    if units + partial + cost > capacity then
      local most = math.min(MAX_USE, (muldiv(MAX_DEBT, n, 0, per)))
      charged = math.max(math.min(cost, most - units - partial), 0)
    end
    units, changed = units + charged, true
  elseif verb == ADJUST and cost < 0 and units + partial > 0 then
    if maxDelay and (mark1 ~= seen + delay or mark2 ~= queueSlack or mark3 ~= n) then
      return nil, now, 0, 0 -- not the last in the queue
    end
    units, changed = units + cost, true
    if units < 0 then
      units, ticks, partial = 0, 0, 0
    end
  end

  local time, slack = refill(units, ticks, n, per)
  value = nil
  if changed then
    value = time > 0 and pack('<c1ddddd', 'B', seen, seen + time, slack, n, capacity)
  end
  return value, seen + time, units + partial, wait, charged, delay, seen + time, slack, n
end
