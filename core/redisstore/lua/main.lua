-- This script carries out one step. It decides and writes, and replies with the values
-- that it found. The client works out waits and what remains from those, so the server
-- need not.
--
-- KEYS are the step's counters, then its key's block, and then its member's if it
-- names one. ARGV[1] is the rest of the step; wire.go has the layouts. Nothing is
-- written until every counter has answered.
--
-- The algorithms are those of package core/internal/algorithm, which explains
-- them, and they must decide alike. Each is one function:
--
--   algorithm(value, now, settling, cost, most, per, mark, ...)
--     value     what is stored, or false
--     settling  true to charge or refund the cost whether or not there is room
--     most      how many units may be in use for the cost to have room
--   returns
--     found     the value, or UNUSED if it is absent, expired or not valid
--     room      true if the cost has room, false if too much is used, and nil if
--               only a queue is too long, which earns no ban
--     spent     the value to store if the step goes through: nil for no change,
--               and '' if the counter is then unused
--     ends      when that value's units are all back
--
-- Times are microseconds since the Unix epoch. Lua's numbers are doubles, exact
-- up to 2^53. Only products can pass that, and they go through muldiv.
--
-- The server runs all of this anew for each step, so every function, and every local
-- that a function shares, has a cost. That is why script.go fills in the names in
-- capitals, and includes each of the other files only where it is needed.

local keys, step, try, spread, unpack = KEYS, ARGV[1], redis.pcall, unpack, struct.unpack
if step == '' then -- its caller gave up before it was sent
  return ''
end
local verb, count, offset = unpack('<BB', step)
if verb == RESET then -- it is given only the names to forget
  local result = try('DEL', spread(keys))
  return type(result) == 'table' and {err = result.err .. UNCHANGED} or ''
end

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

local reply, admitted, keyBan, memberBan = '', true, 0, 0
local settling = verb == ADJUST
local spent, ends, raised, raisedEnds, deadline
if settling then
  deadline, offset = unpack('<d', step, offset)
  verb = now < deadline and verb or PEEK
end
for i = 1, count do
  local kind, role, n, capacity, per, cost, ban, mark, mark2, mark3, maxDelay
  kind, role, n, capacity, per, cost, offset = unpack('<BBdddd', step, offset)
  if role > SHADOW then
    ban, offset = unpack('<d', step, offset)
  end
  if cost < 0 then
    mark, mark2, mark3, offset = unpack('<ddd', step, offset)
  end
  if kind == LEAKY then
    maxDelay, offset = unpack('<d', step, offset)
  elseif kind > LEAKY then
    -- Lua has no time zones, so the client sent the renewals around its own time.
    local first, a, b, last
    first, a, b, last, offset = unpack('<dddd', step, offset)
    if now < first or now >= last then
      return {err = "ERR the server's clock is more than a whole calendar window away from this process's" .. UNCHANGED}
    end
    per = (now < a and a or now < b and b or last) - now
  elseif settling and kind == FIXED and now + per > deadline then
    per = deadline - now
  end

  -- A cost of 0 needs one unit left, and a cost above the capacity needs them all.
  local most = cost < 1 and capacity - 1 or cost < capacity and capacity - cost or 0
  local algorithm, found, room
  if kind == TOKEN or kind == LEAKY then
    --include muldiv.lua
    --include bucket.lua
    algorithm = bucket
  elseif kind == SLIDING then
    --include slidingwindow.lua
    algorithm = slidingWindow
  else
    --include fixedwindow.lua
    algorithm = fixedWindow
  end
  found, room, spent, ends, raised, raisedEnds =
    algorithm(values[i], now, settling, cost, most, per, mark, mark2, mark3, n, capacity, maxDelay)
  reply, admitted = reply .. found, admitted and (room or role == SHADOW)
  if ban and room == false then
    if role == BANS_KEY then
      keyBan = math.max(keyBan, now + ban)
    else
      memberBan = math.max(memberBan, now + ban)
    end
  end
  if i < count then -- the last counter's stay in the locals, which spares most steps a table
    values[i] = {spent, ends, raised, raisedEnds}
  end
end

-- Most steps meet no block and start none.
local keyValue, memberValue = values[count + 1], values[count + 2]
if keyValue or memberValue or keyBan + memberBan > 0 or verb == BLOCK then
  --include block.lua
  local named = #keys > count + 1
  local keyEnd, memberEnd = block(keyValue, 0, 0)
  if named then
    memberEnd = block(memberValue, 0, 0)
  end
  reply = reply .. struct.pack('<dd', keyEnd, memberEnd)
  if verb == BLOCK then
    local blockEnd = now + unpack('<d', step, offset)
    keyBan, memberBan = named and 0 or blockEnd, named and blockEnd or 0
  elseif not settling and (keyEnd > now or memberEnd > now) then
    admitted, keyBan, memberBan = false, 0, 0
  end

  -- The blocks are written below, as two more counters that even a refusal changes.
  values[count] = {spent, ends, raised, raisedEnds}
  values[count + 1] = {nil, nil, select(3, block(keyValue, keyBan, named and 0 or memberBan))}
  spent, ends, raised, raisedEnds = nil, nil, select(3, block(memberValue, named and memberBan or 0, 0))
  count = count + 2
end

-- A server that is full or read-only refuses only a script's first write, so it
-- never leaves a step half done. Any later error must not pass for such a refusal.
local wrote = false
for i = verb == PEEK and 0 or count, 1, -1 do
  if i < count then
    spent, ends, raised, raisedEnds = spread(values[i], 1, 4)
  end
  if not (admitted and spent) then
    spent, ends = raised, raisedEnds
  end
  if spent then
    local result
    if spent == '' then
      result = try('DEL', keys[i])
    else
      local ttl = ends > now and (ends - now + 999) / 1000 + grace or grace -- formatting rounds it down
      result = try('SET', keys[i], spent, 'PX', string.format('%d', ttl))
    end
    if result ~= 0 and result ~= 1 and result.err then -- DEL replies with a number
      return {err = wrote and 'ERR the step is half done: ' .. result.err or result.err .. UNCHANGED}
    end
    wrote = true
  end
end
return struct.pack('<dc0', now, reply)
