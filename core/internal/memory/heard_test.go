package memory

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// standIn is the only replica's plan for 100 units an hour.
func standIn(s *Store) *Plan {
	p := s.Plan("api", []Rule{{Rate: algorithm.NewRate(algorithm.Fixed, 100, 100, time.Hour, algorithm.Calendar{})}})
	p.StandIn([]int64{100}, 1)
	return p
}

func hearUsed(p *Plan, key string, asked Stamp, used int64) {
	p.Hear(Owner{Key: key}, &Answer{Asked: asked, Outcomes: []Outcome{{Outcome: algorithm.Outcome{Used: used, ResetAfter: time.Hour}}}})
}

func usedOf(p *Plan, key string) int64 {
	out := make([]Outcome, 1)
	p.Peek(Owner{Key: key}, out)
	return out[0].Used
}

func TestWhatWasHeardIsBoundedAndSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(500, nil)
		p := standIn(s)
		hearUsed(p, "used up", s.Stamp(), 100)
		for i := range 5000 {
			hearUsed(p, strconv.Itoa(i), s.Stamp(), 2)
			p.HearReset(Owner{Key: "reset", Member: strconv.Itoa(i)})
		}
		assert.Equal(t, 500, s.Keys())
		assert.EqualValues(t, 100, usedOf(p, "used up"))
		time.Sleep(time.Hour + 2*sweepEvery)
		assert.Zero(t, s.Keys())
	})
}

func TestOwnWindowDoesNotEvictWhatWasHeardOfIt(t *testing.T) {
	s := New(2, nil)
	p := standIn(s)
	hearUsed(p, "k", s.Stamp(), 10)
	hearUsed(p, "other", s.Stamp(), 50)
	p.Take(Owner{Key: "k"}, []int64{5}, 0, make([]Outcome, 1))
	assert.EqualValues(t, 15, usedOf(p, "k"))
}

func TestStampsKeepTheirOrderPastWhatASlotHolds(t *testing.T) {
	s := New(10, nil)
	p := standIn(s)
	s.stamps.Store(stampMask - 2)
	for range 5 {
		early := s.Stamp()
		hearUsed(p, "k", s.Stamp(), 50)
		hearUsed(p, "k", early, 40)
		assert.EqualValues(t, 50, usedOf(p, "k"))
		hearUsed(p, "k", s.Stamp(), 30)
		assert.EqualValues(t, 30, usedOf(p, "k"))
	}
}

func TestOfTwoAnswersThatOverlapTheStricterStaysInEitherOrder(t *testing.T) {
	window := func(name, end, used int64) heardWindow {
		return heardWindow{algorithm.Window{End: end, Used: used}, name}
	}
	for name, c := range map[string]struct{ stricter, other heardWindow }{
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
		p := standIn(s)
		p.StandIn([]int64{n}, 1)
		hearUsed(p, strconv.FormatInt(n, 10), s.Stamp(), 2)
	}
	assert.Len(t, s.shards[0].rates, 2)
}
