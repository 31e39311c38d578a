-- Runs a batch of steps. ARGV has one packed step each, and KEYS their counters
-- in order; wire.go has the layouts. The reply has one string for each step.
-- Nothing is written until all are decided, so an error leaves nothing half done.

local TAKE, ADJUST, PEEK, RESET = 1, 2, 3, 4

local algorithms = {}
local function algorithmOf(kind)
  local build = kind == SLIDING and slidingWindow or (kind == TOKEN or kind == LEAKY) and bucket or fixedWindow
  algorithms[kind] = build()
  return algorithms[kind]
end

local serverTime
local function readClock()
  local time = redis.pcall('TIME')
  if time.err then
    error({err = 'ERR the server refuses TIME in scripts, so set redisstore.Config.Now (' .. time.err .. ')'})
  end
  serverTime = time[1] * 1e6 + time[2]
  return serverTime
end

-- MGET gives false for a key of another type, and SET replaces it.
local values = {}
for i, value in ipairs(redis.call('MGET', spread(KEYS))) do
  values[KEYS[i]] = value
end

-- ttls holds the milliseconds that each changed key must live.
local ttls = {}

-- readCounter reads the counter at offset in step. Its value is not loaded yet.
local function readCounter(step, offset, key, now, maxDelay, settling)
  local kind, shadow, n, capacity, per, cost, mark1, mark2, mark3, rest = unpack('<BBddddddd', step, offset)
  local c = {
    key = key, algorithm = algorithms[kind] or algorithmOf(kind), kind = kind, shadow = shadow == 1,
    n = n, capacity = capacity, per = per, now = now, cost = cost, mark1 = mark1, mark2 = mark2, mark3 = mark3,
    maxDelay = shadow == 1 and MAX_TIME or maxDelay, settling = settling, changed = false,
    used = 0, ends = 0, seen = 0, slack = 0, units = 0, ticks = 0, wait = 0, delay = 0, charged = 0,
  }
  if kind > LEAKY then
    -- Lua has no time zones, so the client sent the midnights around its own time.
    local first, a, b, last
    first, a, b, last, rest = unpack('<dddd', step, rest)
    if now < first or now >= last then
      return nil
    end
    c.midnight = now < a and a or now < b and b or last
  end
  return c, rest
end

local function take(counters)
  local admit = true
  for i = 1, #counters do
    local c = counters[i]
    c.wait = c.algorithm.wait(c, min(max(c.cost, 1), c.capacity))
    admit = admit and (c.wait == 0 or c.shadow)
  end
  for i = 1, admit and #counters or 0 do
    local c = counters[i]
    if c.wait == 0 and c.cost > 0 then
      c.algorithm.charge(c, c.cost)
      c.changed = true
    end
  end
end

local function adjust(c)
  if c.cost > 0 then
    c.algorithm.charge(c, c.cost)
    c.changed = true
  elseif c.cost < 0 and c.used > 0 then
    c.changed = c.algorithm.refund(c, -c.cost)
  end
end

local function run(step, firstKey)
  local verb, count, now, maxDelay, offset = unpack('<BBdd', step)
  local grace = 60000 -- another clock than the one that expires keys
  if now < 0 then
    now, grace = serverTime or readClock(), 1000
  end

  local counters = {}
  for i = 1, count do
    local c
    c, offset = readCounter(step, offset, KEYS[firstKey + i - 1], now, maxDelay, verb == ADJUST)
    if not c then
      return '', count
    end
    c.algorithm.load(c, values[c.key])
    counters[i] = c
  end
  if verb == TAKE then
    take(counters)
  end

  local reply = pack('<d', now)
  for i = 1, count do
    local c = counters[i]
    if verb == ADJUST then
      adjust(c)
    end
    if verb == RESET then
      values[c.key], ttls[c.key] = false, 0
    elseif c.changed and verb ~= PEEK then
      values[c.key], ttls[c.key] = c.algorithm.dump(c), floor(max(c.ends - now + 999, 0) / 1000) + grace
    end
    reply = reply .. pack('<dddddddd', c.wait, c.delay, max(c.capacity - c.used, 0),
      c.used > 0 and c.ends - now or 0, c.charged, c.mark1, c.mark2, c.mark3)
  end
  return reply, count
end

local replies, nextKey = {}, 1
for i = 1, #ARGV do
  local count
  replies[i], count = run(ARGV[i], nextKey)
  nextKey = nextKey + count
end

-- A full server checks only a script's first write, and lets DEL through.
for key, ttl in pairs(ttls) do
  if values[key] then
    redis.call('SET', key, values[key], 'PX', string.format('%d', ttl))
  end
end
for key in pairs(ttls) do
  if not values[key] then
    redis.call('DEL', key)
  end
end
return replies
