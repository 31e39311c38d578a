package core

import (
	"math"
	"math/bits"
	"time"
)

// Inside the package, instants and spans are int64 microseconds.

func micros(d time.Duration) int64 { return int64(d / time.Microsecond) }

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

// uint128 holds the product of an amount and a span, which can pass 2^64.
type uint128 struct{ hi, lo uint64 }

// mul multiplies two numbers that are not negative.
func mul(a, b int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return uint128{hi, lo}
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

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

// div rounds down, and saturates.
func (a uint128) div(d int64) int64 {
	if a.hi >= uint64(d) {
		return math.MaxInt64
	}
	q, _ := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(min(q, math.MaxInt64))
}

// divUp rounds up, and also returns q*d - a. The quotient must fit an int64.
func (a uint128) divUp(d int64) (q, slack int64) {
	down, rest := bits.Div64(a.hi, a.lo, uint64(d))
	if rest == 0 {
		return int64(down), 0
	}
	return int64(down) + 1, d - int64(rest)
}
