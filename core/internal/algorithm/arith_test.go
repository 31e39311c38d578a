package algorithm

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"
)

func TestDivisorAgreesWithDivision(t *testing.T) {
	seeded.Check(t, 5000, func(t *rapid.T) {
		d := rapid.Int64Range(1, micros(MaxPeriod)).Draw(t, "divisor")
		// The reciprocal errs most just below 2^64, and rounding shows next to a multiple.
		nearTop := int64(min(math.MaxUint64/uint64(d), 1<<62))
		q := rapid.OneOf(rapid.Int64Range(0, 1<<62), rapid.Int64Range(nearTop-2, nearTop+1)).Draw(t, "quotient")
		rest := rapid.OneOf(rapid.Int64Range(0, d), rapid.Int64Range(d-1, d)).Draw(t, "rest")
		a := mul(q, d).add(uint128{lo: uint64(rest)})

		want := new(big.Int).Mul(big.NewInt(q), big.NewInt(d))
		want.Add(want, big.NewInt(rest+d-1)).Div(want, big.NewInt(d))
		require.Equal(t, want.Int64(), newDivisor(d).divUp(a))
	})
}
