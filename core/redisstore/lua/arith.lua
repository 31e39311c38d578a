-- The files of this directory are joined into one script. They are the
-- algorithms of package core/internal/algorithm, which explains them, and must decide alike.
--
-- Lua's numbers are doubles, exact up to 2^53. Every quantity here is a whole
-- number below that; only products can pass it, and they go through muldiv.
-- Times are microseconds since the Unix epoch.

local spread, pack, unpack = unpack, struct.pack, struct.unpack

local MAX_USE = 1e15                 -- units at which debt saturates
local MAX_DEBT = 36600 * 86400 * 1e6 -- and time to refill, in a bucket
local MAX_TIME = 2 ^ 53

-- An algorithm is one function, without tables where it can, since making them
-- is most of what a script costs:
--
--   algorithm(value, verb, now, n, capacity, per, cost, ...)
--     returns value, ends, used, wait, charged, delay, marks...
--
-- A stored value that is absent or invalid counts as unused. The value returned
-- is nil if nothing changed, and false if the counter is unused again. used is
-- in whole units, rounded up, and ends is when they are all back. The verbs:
local SPEND = 1  -- the cost, if there is room
local ADJUST = 2 -- charge a positive cost, refund a negative one
local LOOK = 3   -- spend nothing

-- needed is how many units must be left to admit cost.
local function needed(cost, capacity)
  return cost < 1 and 1 or cost < capacity and cost or capacity
end

-- muldiv returns the quotient and remainder of (a*b + c) / m, for a < 2^52 and
-- b, |c|, m < 2^45. A quotient past 2^53 is only approximate.
local function muldiv(a, b, c, m)
  local q, r = 0, a * b
  if r >= 2 ^ 52 then
    -- Long multiplication, six bits of b at a time, reducing as it goes.
    local rest = a % m
    r = 0
    for shift = 42, 0, -6 do
      r = r * 64 + rest * (math.floor(b / 2 ^ shift) % 64)
      q, r = q * 64 + math.floor(r / m), r % m
    end
    q = q + (a - rest) / m * b
  end
  r = r + c
  local rest = r % m
  return q + (r - rest) / m, rest
end
