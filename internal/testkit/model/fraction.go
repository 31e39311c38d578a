package model

import "math/big"

// Arithmetic on exact fractions, which never changes its arguments.

func whole(n int64) *big.Rat { return new(big.Rat).SetInt64(n) }

func add(a, b *big.Rat) *big.Rat { return new(big.Rat).Add(a, b) }

func sub(a, b *big.Rat) *big.Rat { return new(big.Rat).Sub(a, b) }

func mul(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }

func div(a, b *big.Rat) *big.Rat { return new(big.Rat).Quo(a, b) }

func least(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

// excess is a - b, but not below zero.
func excess(a, b *big.Rat) *big.Rat { return sub(a, least(a, b)) }

func floor(a *big.Rat) int64 { return new(big.Int).Div(a.Num(), a.Denom()).Int64() }

func ceil(a *big.Rat) int64 { return -floor(new(big.Rat).Neg(a)) }
