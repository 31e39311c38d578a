package memory

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// fallbackIn is the only replica's fallback for n units an hour.
func fallbackIn(s *Store, n int64) *Fallback {
	return s.Fallback("api", []Rule{{Rate: algorithm.NewRate(algorithm.Fixed, n, n, time.Hour, algorithm.Calendar{})}}, 1)
}

func recordUsed(f *Fallback, key string, used int64) {
	out := Outcome{Outcome: algorithm.Outcome{Used: used, ResetAfter: time.Hour}}
	f.Record(Owner{Key: key}, Answer{At: time.Now().UnixMicro()}, []Report{{Outcome: out}})
}

func usedAfter(f *Fallback, key string, cost int64) int64 {
	out := make([]Outcome, 1)
	f.Take(Owner{Key: key}, []int64{cost}, Terms{}, out, make([]time.Duration, 1))
	return out[0].Used
}

func TestSnapshotsAreBoundedAndSweptOnlyWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewForFallback(500, time.Now)
		f := fallbackIn(s, 100)
		recordUsed(f, "used up", 100)
		for i := range 5000 {
			recordUsed(f, strconv.Itoa(i), 2)
		}
		assert.Equal(t, 500, s.Keys())
		assert.EqualValues(t, 100, usedAfter(f, "used up", 0))
		time.Sleep(sweepEvery + time.Second)
		assert.False(t, s.sweeper.armed.Load(), "an idle store has no timer")
		time.Sleep(time.Hour)
		usedAfter(f, "anybody", 0)
		time.Sleep(sweepEvery + time.Second)
		assert.Zero(t, s.Keys())
	})
}

func TestOwnWindowDoesNotEvictItsSnapshot(t *testing.T) {
	f := fallbackIn(NewForFallback(2, time.Now), 100)
	recordUsed(f, "k", 10)
	recordUsed(f, "other", 50)
	usedAfter(f, "k", 5)
	assert.EqualValues(t, 15, usedAfter(f, "k", 0))
}

func TestQuotasOfManySizesShareAFewRates(t *testing.T) {
	s := NewForFallback(256, time.Now)
	for n := int64(1000); n < 1200; n++ {
		recordUsed(fallbackIn(s, n), strconv.FormatInt(n, 10), 2)
	}
	assert.Len(t, s.shards[0].rates, 2)
}
