package algorithm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBucketsWorkedExample(t *testing.T) {
	newCounter().play(t, rate(Token, 1, 3, 2*sec),
		row{at: 0, cost: 2, used: 2, reset: 4 * sec},
		row{at: sec, cost: 1, used: 3, reset: 5 * sec},
		row{at: sec, cost: 1, wait: sec, used: 3, reset: 5 * sec},
		row{at: 2 * sec, cost: 1, used: 3, reset: 6 * sec},
		row{at: 20 * sec, cost: 3, used: 3, reset: 6 * sec},
	)
}

func TestThirdsOfASecondAddUpToOne(t *testing.T) {
	newCounter().play(t, rate(Token, 3, 3, sec),
		row{cost: 1, used: 1, reset: 333_334 * us},
		row{cost: 1, used: 2, reset: 666_667 * us},
		row{cost: 1, used: 3, reset: sec},
		row{at: 333_333 * us, cost: 1, wait: us, used: 3, reset: 666_667 * us},
		row{at: 333_334 * us, cost: 1, used: 3, reset: sec},
	)
}

func TestAChangeOfRate(t *testing.T) {
	large, small := rate(Token, 1000, 1000, time.Minute), rate(Token, 10, 10, time.Minute)
	newCounter().play(t, small,
		row{rate: large, cost: 1000, used: 1000, reset: time.Minute},
		row{cost: 1, wait: 59_460 * ms, used: 1000, reset: time.Minute}, // refused, so it stays fast
		row{at: 59_460 * ms, cost: 1, used: 10, reset: time.Minute},     // admitted, so it is slow now
		row{at: 59_460 * ms, cost: 1, wait: 6 * sec, used: 10, reset: time.Minute},
		row{at: 59_460 * ms, rate: large, cost: 1000, wait: 600 * ms, used: 10, reset: 600 * ms}, // refused, but faster
		row{at: 59_520 * ms, cost: 0, used: 9, reset: 54 * sec},
	)
}

func TestAClockThatRunsBackRefillsNothing(t *testing.T) {
	newCounter().play(t, rate(Token, 1, 2, sec),
		row{at: 10 * sec, cost: 1, used: 1, reset: sec},
		row{at: 4 * sec, cost: 1, used: 2, reset: 8 * sec},
		row{at: 10 * sec, cost: 1, wait: sec, used: 2, reset: 2 * sec},
	)
}

func TestSettlingKeepsABucketOnItsRate(t *testing.T) {
	slow, fast := rate(Token, 1, 5, sec), rate(Token, 10, 5, sec)
	b, _ := Bucket{}.Charge(slow, 0, 4)
	b, _ = b.Charge(fast, 0, 4)
	assert.Equal(t, Bucket{Rate: slow, Until: micros(8 * sec)}, b)
	assert.Equal(t, micros(5*sec), b.Drain(micros(sec), 3).Until)
	assert.Zero(t, b.Drain(micros(sec), 7), "a bucket is no more than full")
}
