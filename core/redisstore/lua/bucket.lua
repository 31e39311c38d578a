-- The token bucket and, when it is given a maxDelay, the leaky bucket. Its value
-- is "B", when it last changed, when it is full, the slack, and the n and capacity
-- that it refills under. A token bucket's mark is when it is full, when it changed and n.
-- A leaky bucket's is when it is full, the slack and n.
--
-- Ticks can pass 2^53, so what is in use is held as whole units and the ticks left over.
-- Adding n - 1 ticks rounds the time to refill them up, and the remainder then gives the slack.
--
-- bucket returns two more results than the other algorithms: the value to store
-- if the request is refused, and its end. Even a refusal moves it to a faster rate.
local function bucket(value, now, settling, cost, most, per, mark, mark2, mark3, n, capacity, maxDelay)
  local found, seen, units, ticks = UNUSED, now, 0, 0
  local tag, changed, ends, slack, oldN, oldCapacity
  if value and #value == 41 then
    tag, changed, ends, slack, oldN, oldCapacity = struct.unpack('<Bddddd', value)
    if tag == TAG_B and ends > now and changed >= 0 and changed < ends and ends - changed <= MAX_DEBT and ends <= MAX_TIME
        and slack >= 0 and slack < oldN and oldN <= 1e12 and oldCapacity >= 1 and oldCapacity <= 1e12
        and changed % 1 + ends % 1 + slack % 1 + oldN % 1 + oldCapacity % 1 == 0 then
      local from = changed > now and changed or now
      local u, t = muldiv(ends - from, oldN, -slack, per)
      if u <= MAX_USED then
        found, seen, units, ticks = value, from, u, t
      end
    end
  end
  local used = ticks > 0 and units + 1 or units
  if settling and used > 0 then -- settling is no decision, so the bucket stays on its plan
    n, capacity = oldN, oldCapacity
  end

  local raised, raisedEnds
  if used > 0 and n > oldN then
    local time, rest = muldiv(units, per, ticks + n - 1, n)
    raised, raisedEnds = struct.pack('<Bddddd', TAG_B, seen, seen + time, n - 1 - rest, n, capacity), seen + time
  end

  if not settling and used > most then
    return found, false, nil, nil, raised, raisedEnds
  elseif not settling and maxDelay and muldiv(units, per, ticks + n - 1, n) > maxDelay then
    return found, nil, nil, nil, raised, raisedEnds
  elseif cost <= 0 and used == 0 or cost == 0 and n == oldN and capacity == oldCapacity then
    return found, true
  elseif cost < 0 and maxDelay and (mark ~= ends or mark2 ~= slack or mark3 ~= n) then
    return found, true -- only the last in the queue can leave it
  elseif cost < 0 and not maxDelay then -- no more comes back than the marked bucket would still have in use
    if mark <= mark2 or mark3 <= 0 then
      return found, true
    elseif n > mark3 then
      mark, mark3 = mark2 + muldiv(mark - mark2, mark3, n - 1, n), n
    end
    if mark <= seen then
      return found, true
    end
    local left, leftTicks = muldiv(mark - seen, mark3, 0, per)
    if left < -cost then
      cost, ticks = -left, ticks - leftTicks
      if ticks < 0 then
        cost, ticks = cost - 1, ticks + per
      end
      used = ticks > 0 and units + 1 or units
    end
  elseif cost > 0 and used + cost > capacity then
    local deepest = math.min(MAX_USED, (muldiv(MAX_DEBT, n, 0, per)))
    cost = math.max(math.min(cost, deepest - used), 0)
  end
  if used + cost <= 0 then
    return found, true, ''
  end
  local time, rest = muldiv(units + cost, per, ticks + n - 1, n)
  return found, true, struct.pack('<Bddddd', TAG_B, seen, seen + time, n - 1 - rest, n, capacity), seen + time, raised, raisedEnds
end
