-- The files of this directory are joined into one script, which carries out one
-- step. It decides and writes, and replies with the values that it found. The
-- client works out waits and what remains from those, so the server need not.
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
-- The server runs all of this anew for each step, so every function, table and
-- shared local has a cost. That is why script.go fills in the names in capitals.

local spread, pack, unpack = unpack, struct.pack, struct.unpack

-- muldiv returns the quotient and remainder of (a*b + c) / m, for a < 2^52 and
-- b, |c|, m < 2^45. A quotient past 2^53 is only approximate.
local function muldiv(a, b, c, m)
  local q, r = 0, a * b
  if r >= 2 ^ 52 then
    -- This is long multiplication, six bits of b at a time, reducing as it goes.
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

