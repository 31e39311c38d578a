-- KEYS are the step's counters, and ARGV[1] is the rest of it; wire.go has the
-- layouts. Nothing is written until every counter has answered.

local keys, step, try = KEYS, ARGV[1], redis.pcall
local verb, offset = unpack('<B', step)
local now, grace
if verb > HAS_TIME then
  verb, grace = verb - HAS_TIME, LONG_GRACE
  now, offset = unpack('<d', step, offset)
else
  local time = try('TIME')
  if time.err then
    return {err = 'ERR the server refuses TIME in scripts, so set redisstore.Config.Now: ' .. time.err .. UNCHANGED}
  end
  now, grace = time[1] * 1e6 + time[2], SHORT_GRACE
end

local values = try('MGET', spread(keys)) -- false for a key of another type, which SET replaces
if values.err then
  return {err = values.err .. UNCHANGED}
end

local reply, admitted, count = '', true, #keys
local spent, ends, raised, raisedEnds
for i = 1, count do
  local kind, shadow, n, capacity, per, cost, mark, mark2, mark3, maxDelay
  kind, shadow, n, capacity, per, cost, offset = unpack('<BBdddd', step, offset)
  if cost < 0 then
    mark, mark2, mark3, offset = unpack('<ddd', step, offset)
  end
  if kind == LEAKY then
    maxDelay, offset = unpack('<d', step, offset)
  elseif kind > LEAKY then
    -- Lua has no time zones, so the client sent the midnights around its own time.
    local first, a, b, last
    first, a, b, last, offset = unpack('<dddd', step, offset)
    if now < first or now >= last then
      return {err = "ERR the server's clock is more than a whole calendar window away from this process's" .. UNCHANGED}
    end
    per = (now < a and a or now < b and b or last) - now
  end

  -- A cost of 0 needs one unit left, and a cost above the capacity needs them all.
  local most = cost < 1 and capacity - 1 or cost < capacity and capacity - cost or 0
  local algorithm = kind == SLIDING and slidingWindow or (kind == TOKEN or kind == LEAKY) and bucket or fixedWindow
  local found, room
  found, room, spent, ends, raised, raisedEnds =
    algorithm(values[i], now, verb == ADJUST, cost, most, per, mark, mark2, mark3, n, capacity, maxDelay)
  reply, admitted = reply .. found, admitted and (room or shadow == 1)
  if i < count then -- the last counter's stay in the locals, which spares most steps a table
    values[i] = {spent, ends, raised, raisedEnds}
  end
end

-- A server that is full or read-only refuses only a script's first write, so it
-- never leaves a step half done.
local proof = UNCHANGED
for i = verb == PEEK and 0 or count, 1, -1 do
  if i < count then
    spent, ends, raised, raisedEnds = spread(values[i], 1, 4)
  end
  if verb == RESET then
    spent = ''
  elseif not (admitted and spent) then
    spent, ends = raised, raisedEnds
  end
  if spent then
    local result
    if spent == '' then
      result = try('DEL', keys[i])
    else
      local ttl = (ends > now and ends - now or 0) + 999
      result = try('SET', keys[i], spent, 'PX', string.format('%d', (ttl - ttl % 1000) / 1000 + grace))
    end
    if result ~= 0 and result ~= 1 and result.err then -- DEL replies with a number
      return {err = result.err .. proof}
    end
    proof = ''
  end
end
return pack('<d', now) .. reply
