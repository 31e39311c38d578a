-- The token bucket and, when it is given a maxDelay, the leaky bucket. Its value
-- is "B", then when it last changed, when it is full, the slack, and the n and
-- capacity that it refills under. Ticks can pass 2^53, so the amount in use is
-- held as whole units and the ticks left over. Its marks are ends, slack and n.

-- refill returns how many microseconds an amount takes to come back, rounded up,
-- and how many ticks that rounding added.
local function refill(units, ticks, n, per)
  local time, rest = muldiv(units, per, ticks, n)
  if rest > 0 then
    return time + 1, n - rest
  end
  return time, 0
end

local function bucket(value, verb, now, n, capacity, per, cost, mark1, mark2, mark3, maxDelay)
  local seen, units, ticks, changed = now, 0, 0, false
  local heldN, heldCapacity = n, capacity -- what the bucket refills under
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
        heldN, heldCapacity = n, capacity
      elseif n > oldN then -- even a refusal moves it to a faster rate
        changed = true
      else
        heldN, heldCapacity = oldN, oldCapacity
      end
    end
  end
  local partial = ticks > 0 and 1 or 0

  local wait, delay, queueSlack, charged = 0, 0, 0, 0
  if verb ~= ADJUST then
    local excess = units + needed(cost, capacity) - capacity
    if excess + partial > 0 then
      wait = seen - now + refill(excess, ticks, heldN, per)
    end
    if maxDelay and refill(units, ticks, n, per) > maxDelay then
      local longest, rest = muldiv(maxDelay, n, 0, per)
      wait = math.max(wait, seen - now + refill(units - longest, ticks - rest, heldN, per))
    end
  end
  if verb == SPEND and wait == 0 and (n ~= heldN or capacity ~= heldCapacity) then
    heldN, heldCapacity, changed = n, capacity, true
  end
  if maxDelay then
    delay, queueSlack = refill(units, ticks, heldN, per)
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

  local time, slack = refill(units, ticks, heldN, per)
  value = nil
  if changed then
    value = time > 0 and pack('<c1ddddd', 'B', seen, seen + time, slack, heldN, heldCapacity)
  end
  return value, seen + time, units + partial, wait, charged, delay, seen + time, slack, heldN
end
