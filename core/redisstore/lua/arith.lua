-- The files of this directory are joined into one script. They are the
-- algorithms of package core, which explains them, and must decide alike.
--
-- Lua's numbers are doubles, exact up to 2^53. Every quantity here is a whole
-- number below that; only products can pass it, and they go through muldiv.
-- Times are microseconds since the Unix epoch.

local floor, min, max = math.floor, math.min, math.max
local spread, pack, unpack = unpack, struct.pack, struct.unpack

local FIXED, SLIDING, TOKEN, LEAKY = 1, 2, 3, 4 -- as core.Kind; the calendar's follow

local MAX_USE = 1e15                -- units at which debt saturates
local MAX_DEBT = 36600 * 86400 * 1e6 -- and time to refill, in a bucket
local MAX_TIME = 2 ^ 53

-- muldiv returns the quotient and remainder of (a*b + c) / m, for a < 2^52 and
-- b, |c|, m < 2^45. A quotient past 2^53 is only approximate.
local function muldiv(a, b, c, m)
  local q, r = 0, a * b
  if r >= 2 ^ 52 then
    -- Long multiplication, six bits of b at a time, reducing as it goes.
    local rest = a % m
    r = 0
    for shift = 42, 0, -6 do
      r = r * 64 + rest * (floor(b / 2 ^ shift) % 64)
      q, r = q * 64 + floor(r / m), r % m
    end
    q = q + (a - rest) / m * b
  end
  r = r + c
  return q + floor(r / m), r % m
end

-- whole reports whether a stored number is one that the script could have written.
local function whole(x, least, most)
  return x >= least and x <= most and x % 1 == 0
end

-- An algorithm is five functions of a counter c, which holds its rule (n,
-- capacity, per), its time (now) and its state. Of that state every algorithm
-- keeps used, the units in use rounded up, and ends, when none will be. Redis
-- runs the whole script anew for each call, so each is built only if needed.
--
--   load(c, value)    reads the stored value; one that is absent or invalid is unused
--   wait(c, need)     how long until that many units are left
--   charge(c, units)  spends them, and sets c.charged and the marks
--   refund(c, units)  gives them back to where the marks say; true if that changed c
--   dump(c)           the value to store, or false for none
