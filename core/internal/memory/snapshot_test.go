package memory

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// fallbackIn is the only replica's plan for 100 units an hour.
func fallbackIn(s *Store) *Plan {
	p := s.Plan("api", []Rule{{Rate: algorithm.NewRate(algorithm.Fixed, 100, 100, time.Hour, algorithm.Calendar{})}})
	p.MakeFallback([]int64{100}, 1)
	return p
}

func recordUsed(p *Plan, key string, asked Stamp, used int64) {
	p.Record(Owner{Key: key}, &Answer{Asked: asked, Outcomes: []Outcome{{Outcome: algorithm.Outcome{Used: used, ResetAfter: time.Hour}}}})
}

func usedOf(p *Plan, key string) int64 {
	out := make([]Outcome, 1)
	p.Peek(Owner{Key: key}, out)
	return out[0].Used
}

func TestSnapshotsAreBoundedAndSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(500, nil)
		p := fallbackIn(s)
		recordUsed(p, "used up", s.Stamp(), 100)
		for i := range 5000 {
			recordUsed(p, strconv.Itoa(i), s.Stamp(), 2)
			p.RecordReset(Owner{Key: "reset", Member: strconv.Itoa(i)})
		}
		assert.Equal(t, 500, s.Keys())
		assert.EqualValues(t, 100, usedOf(p, "used up"))
		time.Sleep(time.Hour + 2*sweepEvery)
		assert.Zero(t, s.Keys())
	})
}

func TestOwnWindowDoesNotEvictItsSnapshot(t *testing.T) {
	s := New(2, nil)
	p := fallbackIn(s)
	recordUsed(p, "k", s.Stamp(), 10)
	recordUsed(p, "other", s.Stamp(), 50)
	p.Take(Owner{Key: "k"}, []int64{5}, Terms{}, make([]Outcome, 1))
	assert.EqualValues(t, 15, usedOf(p, "k"))
}

func TestStampsKeepTheirOrderPastWhatASlotHolds(t *testing.T) {
	s := New(10, nil)
	p := fallbackIn(s)
	s.stamps.Store(stampMask - 2)
	for range 5 {
		early := s.Stamp()
		recordUsed(p, "k", s.Stamp(), 50)
		recordUsed(p, "k", early, 40)
		assert.EqualValues(t, 50, usedOf(p, "k"))
		recordUsed(p, "k", s.Stamp(), 30)
		assert.EqualValues(t, 30, usedOf(p, "k"))
	}
}

func TestOfTwoAnswersThatOverlapTheStricterStaysInEitherOrder(t *testing.T) {
	window := func(name, end, used int64) snapshot {
		return snapshot{algorithm.Window{End: end, Used: used}, name}
	}
	for name, c := range map[string]struct{ stricter, other snapshot }{
		"more used of one window": {window(1, 1000, 9), window(1, 1010, 8)},
		"the next window":         {window(2, 1000, 1), window(1, 10, 100)},
		"the longer block":        {window(1, 1010, 1), window(1, 1000, 1)},
	} {
		assert.True(t, c.stricter.isStricterThan(c.other), name)
		assert.False(t, c.other.isStricterThan(c.stricter), name)
	}
}

func TestQuotasOfManySizesShareAFewRates(t *testing.T) {
	s := New(256, nil)
	for n := int64(1000); n < 1200; n++ {
		p := fallbackIn(s)
		p.MakeFallback([]int64{n}, 1)
		recordUsed(p, strconv.FormatInt(n, 10), s.Stamp(), 2)
	}
	assert.Len(t, s.shards[0].rates, 2)
}
