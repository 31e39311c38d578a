-- Runs a batch of steps. ARGV has one packed step each, and KEYS their counters
-- in order; wire.go has the layouts. The reply has one string for each step.
-- Nothing is written until all are decided, so an error leaves nothing half done.

local TAKE, PEEK, RESET = SPEND, LOOK, 4 -- a step's verbs, with ADJUST
local SLIDING, TOKEN, LEAKY = 2, 3, 4    -- as core.Kind; the calendar's follow

local KEYS, ARGV, call = KEYS, ARGV, redis.call
local values = call('MGET', spread(KEYS)) -- false for a key of another type, which SET replaces
local changes, ttls = {}, {}              -- by key

-- visit runs the counter at offset in step, which is KEYS[k]. It returns its
-- packed outcome, whether it keeps the request out, and the next offset.
local function visit(step, offset, k, verb, now, maxDelay, grace)
  local kind, shadow, n, capacity, per, cost, mark1, mark2, mark3, rest = unpack('<BBddddddd', step, offset)
  if kind > LEAKY then
    -- Lua has no time zones, so the client sent the midnights around its own time.
    local first, a, b, last
    first, a, b, last, rest = unpack('<dddd', step, rest)
    if now < first or now >= last then
      return nil
    end
    per = (now < a and a or now < b and b or last) - now
  end
  local key = KEYS[k]
  local value = changes[key]
  if value == nil then
    value = values[k]
  end

  local algorithm = kind == SLIDING and slidingWindow or (kind == TOKEN or kind == LEAKY) and bucket or fixedWindow
  local changed, ends, used, wait, charged, delay, new1, new2, new3 = algorithm(
    value, verb, now, n, capacity, per, cost, mark1, mark2, mark3, kind == LEAKY and (shadow == 1 and MAX_TIME or maxDelay))
  local reset = used > 0 and ends > now and ends - now or 0
  if changed ~= nil and grace then
    changes[key], ttls[key] = changed, (reset + 999 - (reset + 999) % 1000) / 1000 + grace
  end
  return pack('<dddddddd', wait, delay or 0, used < capacity and capacity - used or 0, reset,
    charged or 0, new1 or mark1, new2 or mark2, new3 or mark3), wait > 0 and shadow == 0, rest
end

-- visitAll returns all the outcomes, and whether any keeps the request out.
-- Without a grace for TTLs, nothing is changed.
local function visitAll(step, offset, first, count, verb, now, maxDelay, grace)
  local outcomes, blocked = '', false
  for k = first, first + count - 1 do
    local outcome, blocks
    outcome, blocks, offset = visit(step, offset, k, verb, now, maxDelay, grace)
    if not outcome then
      return nil, true
    end
    outcomes, blocked = outcomes .. outcome, blocked or blocks
  end
  return outcomes, blocked
end

local replies, first, serverTime = {}, 1, nil
for i = 1, #ARGV do
  local step = ARGV[i]
  local verb, count, now, maxDelay, offset = unpack('<BBdd', step)
  local grace = 60000 -- milliseconds, for a clock other than the one that expires keys
  if now < 0 then
    if not serverTime then
      local time = redis.pcall('TIME')
      if time.err then
        return redis.error_reply('ERR the server refuses TIME in scripts, so set redisstore.Config.Now: ' .. time.err)
      end
      serverTime = time[1] * 1e6 + time[2]
    end
    now, grace = serverTime, 1000
  end

  if verb == RESET then
    for k = first, first + count - 1 do
      changes[KEYS[k]] = false
    end
    verb = PEEK
  end
  if verb == PEEK then
    grace = nil
  elseif count > 1 then -- all or nothing, so look first
    local outcomes, blocked = visitAll(step, offset, first, count, LOOK, now, maxDelay, nil)
    if not outcomes then
      grace = nil
    elseif blocked and verb == TAKE then
      verb = LOOK
    end
  end
  local outcomes = visitAll(step, offset, first, count, verb, now, maxDelay, grace)
  replies[i] = outcomes and pack('<d', now) .. outcomes or ''
  first = first + count
end

-- A full server checks only a script's first write, and lets DEL through.
for key, ttl in pairs(ttls) do
  if changes[key] then
    call('SET', key, changes[key], 'PX', string.format('%d', ttl))
  end
end
for key, value in pairs(changes) do
  if not value then
    call('DEL', key)
  end
end
return replies
