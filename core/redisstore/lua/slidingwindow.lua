-- The sliding window. Stored: "S", then for each entry, oldest first, when it
-- comes back and its units. c.log holds them flat; those before c.first are back.

local function slidingWindow()
  local function slotStart(c, t)
    return t - t % floor((c.per + 59) / 60)
  end

  local function load(c, value)
    c.log, c.first = {}, 1
    if not value or #value % 16 ~= 1 or #value > 1 + 61 * 16 or value:sub(1, 1) ~= 'S' then
      return
    end
    local log, first, used, previous = {}, 1, 0, 0
    for i = 1, (#value - 1) / 8, 2 do
      local back, units = unpack('<dd', value, i * 8 - 6)
      if not (whole(back, previous + 1, MAX_TIME) and whole(units, 1, MAX_USE - used)) then
        return
      end
      log[i], log[i + 1], previous = back, units, back
      if back <= c.now then
        first = i + 2
      else
        used = used + units
      end
    end
    c.log, c.first, c.used, c.ends = log, first, used, previous
  end

  local function wait(c, need)
    local excess, i = c.used + need - c.capacity, c.first
    if excess <= 0 then
      return 0
    end
    while excess > c.log[i + 1] do
      excess, i = excess - c.log[i + 1], i + 2
    end
    return c.log[i] - c.now
  end

  local function charge(c, units)
    local log, back = c.log, c.now + c.per
    if c.used > 0 then
      back = max(back, c.ends) -- time may have run backwards
    end
    c.charged, c.mark1, c.keep = min(units, MAX_USE - c.used), slotStart(c, back), c.first
    if c.charged == 0 then
      return
    end
    local last = #log
    if c.used > 0 and c.ends >= c.mark1 then
      log[last - 1], log[last] = back, log[last] + c.charged
    else
      log[last + 1], log[last + 2] = back, c.charged
    end
    c.used, c.ends = c.used + c.charged, back
  end

  local function refund(c, units)
    local log = c.log
    for i = 1, #log, 2 do
      if slotStart(c, log[i]) == c.mark1 then
        log[i + 1] = max(log[i + 1] - units, 0)
        if log[i + 1] == 0 then
          table.remove(log, i)
          table.remove(log, i)
        end
        c.ends, c.keep = log[#log - 1] or 0, 1
        return true
      end
    end
  end

  local function dump(c)
    local count = #c.log - c.keep + 1
    return count > 0 and pack('<c1' .. string.rep('d', count), 'S', spread(c.log, c.keep))
  end

  return {load = load, wait = wait, charge = charge, refund = refund, dump = dump}
end
