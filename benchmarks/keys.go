package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const keyLength = len("10.100.100.100")

// keys are addresses, laid end to end: they give the collector nothing to scan,
// and the next one is always in cache, as a request's is.
type keys string

// newKeys returns the first n keys, in an order that depends on seed.
func newKeys(n int, seed uint64) keys {
	var all strings.Builder
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(n) {
		fmt.Fprintf(&all, "%d.%d.%d.%d", 10+i/(150*150*150), 100+i/(150*150)%150, 100+i/150%150, 100+i%150)
	}
	return keys(all.String())
}

func (k keys) len() int { return len(k) / keyLength }

func (k keys) at(i int) string { return string(k[i*keyLength : (i+1)*keyLength]) }

// cycle is at, starting over at the end.
func (k keys) cycle(i int) string { return k.at(int(uint32(i) % uint32(k.len()))) }

// insert admits each key once, as a string of its own that a limiter may keep.
func (k keys) insert(name string, allow func(string) bool) {
	timed(name, 1, k.len(), true, func(i int) bool { return allow(strings.Clone(k.at(i))) })
}
