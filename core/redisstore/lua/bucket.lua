-- The token and leaky buckets. Stored: "B", seen, ends, slack, and the n and
-- capacity of the plan that last asked. In use are exactly c.units + c.ticks/per.

local function bucket()
  -- set makes that the bucket's use at c.seen.
  local function set(c, units, ticks)
    local refill, rest = muldiv(units, c.per, ticks, c.n)
    c.units, c.ticks, c.used = units, ticks, ticks > 0 and units + 1 or units
    if rest > 0 then
      c.ends, c.slack = c.seen + refill + 1, c.n - rest
    else
      c.ends, c.slack = c.seen + refill, 0
    end
  end

  local function load(c, value)
    c.seen, c.ends = c.now, c.now
    if not value or #value ~= 41 then
      return
    end
    local tag, seen, ends, slack, n, capacity = unpack('<c1ddddd', value)
    if not (tag == 'B' and ends > c.now and whole(seen, 0, MAX_TIME) and whole(ends - seen, 1, MAX_DEBT)
        and whole(n, 1, 1e12) and whole(capacity, 1, 1e12) and whole(slack, 0, n - 1)) then
      return
    end
    seen = max(seen, c.now)
    local units, ticks = muldiv(ends - seen, n, -slack, c.per)
    if units > MAX_USE then
      return
    end
    c.seen, c.ends, c.slack = seen, ends, slack
    c.units, c.ticks, c.used = units, ticks, ticks > 0 and units + 1 or units
    if c.settling then -- which is no decision: the plan stays
      c.n, c.capacity = n, capacity
    elseif n ~= c.n or capacity ~= c.capacity then
      if (c.n < n or c.capacity < capacity) and c.used > c.capacity then
        units, ticks = c.capacity, 0
      end
      set(c, units, ticks)
      c.changed = true
    end
  end

  local function wait(c, need)
    local time = 0
    if c.used + need > c.capacity then
      local refill, rest = muldiv(c.units + need - c.capacity, c.per, c.ticks, c.n)
      time = c.seen - c.now + (rest > 0 and refill + 1 or refill)
    end
    if c.kind == LEAKY then
      c.delay = c.ends - c.seen
      if c.delay > c.maxDelay then
        time = max(time, c.ends - c.maxDelay - c.now)
      end
    end
    return time
  end

  local function charge(c, units)
    if c.used + units > c.capacity then
      units = max(min(units, min(MAX_USE, (muldiv(MAX_DEBT, c.n, 0, c.per))) - c.used), 0)
    end
    set(c, c.units + units, c.ticks)
    c.charged, c.mark1, c.mark2, c.mark3 = units, c.ends, c.slack, c.n
  end

  local function refund(c, units)
    if c.kind == LEAKY and (c.mark1 ~= c.ends or c.mark2 ~= c.slack or c.mark3 ~= c.n) then
      return -- not the last in the queue
    end
    if units > c.units then
      set(c, 0, 0)
    else
      set(c, c.units - units, c.ticks)
    end
    c.mark1, c.mark2 = c.ends, c.slack
    return true
  end

  local function dump(c)
    return c.used > 0 and pack('<c1ddddd', 'B', c.seen, c.ends, c.slack, c.n, c.capacity)
  end

  return {load = load, wait = wait, charge = charge, refund = refund, dump = dump}
end
