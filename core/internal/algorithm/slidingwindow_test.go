package algorithm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLogsWorkedExample(t *testing.T) {
	c := newCounter().play(t, rate(Sliding, 3, 3, 60*sec),
		row{at: 0, cost: 1, used: 1, reset: 60 * sec},
		row{at: 20_200 * ms, cost: 1, used: 2, reset: 60 * sec},
		row{at: 20_700 * ms, cost: 1, used: 3, reset: 60 * sec},
		row{at: 30 * sec, cost: 1, wait: 30 * sec, used: 3, reset: 50_700 * ms},
		row{at: 30 * sec, cost: 2, wait: 50_700 * ms, used: 3, reset: 50_700 * ms},
		row{at: 60 * sec, cost: 1, used: 3, reset: 60 * sec},
	)
	assert.Equal(t, []Entry{{micros(80_700 * ms), 2}, {micros(120 * sec), 1}}, c.log.Entries)
}

func TestALogStaysShortHoweverBusy(t *testing.T) {
	r, longest := rate(Sliding, MaxUnits, MaxUnits, sec), 0
	var l Log
	for now := range int64(30_000) {
		l, _ = l.Take(r, Request{Now: 97 * now, Cost: 1, Spend: true})
		longest = max(longest, len(l.Entries))
	}
	assert.Equal(t, MaxEntries, longest)
}

func TestAUnitSpentOnAClockThatRanBackWaitsForTheNewest(t *testing.T) {
	newCounter().play(t, rate(Sliding, 2, 2, 60*sec),
		row{at: 100 * sec, cost: 1, used: 1, reset: 60 * sec},
		row{at: 10 * sec, cost: 1, used: 2, reset: 150 * sec},
		row{at: 100 * sec, cost: 1, wait: 60 * sec, used: 2, reset: 60 * sec},
	)
}

func TestARefundTakesOutItsOwnEntry(t *testing.T) {
	r := rate(Sliding, 9, 9, 60*sec)
	l, _ := Log{}.Charge(r, 0, 2)
	mark := l.Mark(r)
	l, _ = l.Charge(r, micros(10*sec), 3)
	assert.Equal(t, Log{[]Entry{{micros(70 * sec), 3}}, 3}, l.Refund(r, micros(20*sec), 4, mark))
}
