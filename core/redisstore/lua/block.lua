-- A block's value is "X" and two ends. Under a key's name they are the ends of the
-- key's block and of member ""'s, so that a step without a member reads only one
-- value. Under a member's name they are the end of its block, and 0.
--
-- block returns the two ends that it found, and the value to store and its last end
-- if either is to be moved later.
local function block(value, first, second)
  local tag, a, b
  if value and #value == 17 then
    tag, a, b = struct.unpack('<Bdd', value)
  end
  if not (tag == TAG_X and a >= 0 and b >= 0 and a <= MAX_TIME and b <= MAX_TIME and a % 1 + b % 1 == 0) then
    a, b = 0, 0
  end
  if first <= a and second <= b then
    return a, b
  end
  first, second = math.max(first, a), math.max(second, b)
  return a, b, struct.pack('<Bdd', TAG_X, first, second), math.max(first, second)
end
