-- The fixed window, and the calendar's. Stored: "W", ends, used.

local function fixedWindow()
  local function load(c, value)
    if value and #value == 17 then
      local tag, ends, used = unpack('<c1dd', value)
      if tag == 'W' and whole(ends, c.now + 1, MAX_TIME) and whole(used, 1, MAX_USE) then
        c.ends, c.used = ends, used
      end
    end
  end

  local function wait(c, need)
    return c.used + need > c.capacity and c.ends - c.now or 0
  end

  local function charge(c, units)
    if c.used == 0 then
      c.ends = c.midnight or c.now + c.per
    end
    c.charged, c.mark1 = min(units, MAX_USE - c.used), c.ends
    c.used = c.used + c.charged
  end

  local function refund(c, units)
    if c.mark1 == c.ends then
      c.used = max(c.used - units, 0)
      return true
    end
  end

  local function dump(c)
    return c.used > 0 and pack('<c1dd', 'W', c.ends, c.used)
  end

  return {load = load, wait = wait, charge = charge, refund = refund, dump = dump}
end
