-- KEYS are the step's counters, and ARGV[1] is the rest of it; wire.go has the
-- layouts. Nothing is written until every counter has answered.

local ADJUST, PEEK, RESET = 2, 3, 4   -- the verbs; 1 is to take
local SLIDING, TOKEN, LEAKY = 2, 3, 4 -- as core.Kind; the calendar's come after

-- An error that ends in these words tells the client that it may try again.
local UNCHANGED = ' (nothing was changed)'

local keys, step, try = KEYS, ARGV[1], redis.pcall
local verb, now, maxDelay, offset = unpack('<Bdd', step)

-- A key outlives its counter by so many milliseconds. It needs more of them if
-- the client's clock counts, since the server's clock expires it.
local grace = 60000
if now < 0 then
  local time = try('TIME')
  if time.err then
    return {err = 'ERR the server refuses TIME in scripts, so set redisstore.Config.Now: ' .. time.err .. UNCHANGED}
  end
  now, grace = time[1] * 1e6 + time[2], 1000
end

local values = try('MGET', spread(keys)) -- false for a key of another type, which SET replaces
if values.err then
  return {err = values.err .. UNCHANGED}
end

local reply, admitted = pack('<d', now), true
for i = 1, #keys do
  local kind, shadow, n, capacity, per, cost, mark, mark2, mark3
  kind, shadow, n, capacity, per, cost, mark, mark2, mark3, offset = unpack('<BBddddddd', step, offset)
  if kind > LEAKY then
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
  local found, room, spent, ends, raised, raisedEnds = algorithm(values[i], now, verb == ADJUST, cost, most, per,
    mark, mark2, mark3, n, capacity, kind == LEAKY and (shadow == 1 and MAX_TIME or maxDelay))
  reply = reply .. pack('<Hc0', #found, found)
  admitted = admitted and (room or shadow == 1)
  values[i] = {spent, ends, raised, raisedEnds}
end
if verb == PEEK then
  return reply
end

-- A server that is full or read-only refuses only a script's first write, so it
-- never leaves a step half done.
local proof = UNCHANGED
for i = 1, #keys do
  local change = values[i]
  local value, ends = change[3], change[4]
  if verb == RESET then
    value = ''
  elseif admitted and change[1] then
    value, ends = change[1], change[2]
  end
  if value then
    local result
    if value == '' then
      result = try('DEL', keys[i])
    else
      local ttl = (ends > now and ends - now or 0) + 999
      result = try('SET', keys[i], value, 'PX', string.format('%d', (ttl - ttl % 1000) / 1000 + grace))
    end
    if type(result) == 'table' and result.err then
      return {err = result.err .. proof}
    end
    proof = ''
  end
end
return reply
