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
