package algorithm

import (
	"math"
	"math/bits"
	"time"
)

func micros(d time.Duration) int64 { return int64(d / time.Microsecond) }

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

// uint128 holds the product of an amount and a span, which can pass 2^64.
type uint128 struct{ hi, lo uint64 }

// mul multiplies two numbers that are not negative.
func mul(a, b int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return uint128{hi, lo}
}

// mulSub returns a*b - c, which must not be negative.
func mulSub(a, b, c int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, borrow := bits.Sub64(lo, uint64(c), 0)
	return uint128{hi - borrow, lo}
}

func (a uint128) add(b uint128) uint128 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return uint128{a.hi + b.hi + carry, lo}
}

// sub needs a >= b.
func (a uint128) sub(b uint128) uint128 {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	return uint128{a.hi - b.hi - borrow, lo}
}

func (a uint128) isZero() bool { return a.hi|a.lo == 0 }

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

// div rounds down. A quotient too large for an int64 becomes the largest one.
func (a uint128) div(d int64) int64 {
	if a.hi >= uint64(d) {
		return math.MaxInt64
	}
	q, _ := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(min(q, math.MaxInt64))
}

// divisor divides by one number many times. On some processors a division takes
// as long as a quarter of a decision, so it multiplies by the reciprocal instead.
type divisor struct {
	d          uint64
	reciprocal uint64 // (2^64 - 1) / d, rounded down
}

func newDivisor(d int64) divisor { return divisor{uint64(d), math.MaxUint64 / uint64(d)} }

// divUp returns a/d, rounded up. The quotient must fit an int64.
func (d divisor) divUp(a uint128) int64 {
	q, _ := bits.Mul64(a.lo, d.reciprocal)
	if a.hi != 0 { // only huge limits get here
		q, _ = bits.Div64(a.hi, a.lo, d.d)
	}
	// The reciprocal is a little too small, so q is short by up to 2.
	for rest := a.lo - q*d.d; int64(rest) > 0; rest -= d.d {
		q++
	}
	return int64(q)
}
