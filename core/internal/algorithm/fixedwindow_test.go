package algorithm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWindowsWorkedExample(t *testing.T) {
	newCounter().play(t, rate(Fixed, 3, 3, 10*sec),
		row{at: 2 * sec, cost: 1, used: 1, reset: 10 * sec},
		row{at: 11 * sec, cost: 2, used: 3, reset: sec},
		row{at: 11 * sec, cost: 1, wait: sec, used: 3, reset: sec},
		row{at: 12 * sec, cost: 3, used: 3, reset: 10 * sec},
	)
}

func TestARefusalLeavesRoomForASmallerCost(t *testing.T) {
	newCounter().play(t, rate(Fixed, 3, 3, 10*sec),
		row{cost: 2, used: 2, reset: 10 * sec},
		row{at: 10*sec - us, cost: 2, wait: us, used: 2, reset: us},
		row{at: 10*sec - us, cost: 1, used: 3, reset: us},
	)
}

func TestACalendarWindowEndsAtMidnight(t *testing.T) {
	const day = 24 * time.Hour
	newCounter().play(t, rate(Daily, 1, 1, 0),
		row{at: day - sec, cost: 1, used: 1, reset: sec},
		row{at: day, cost: 1, used: 1, reset: day},
	)
	newCounter().play(t, rate(Monthly, 1, 1, 0),
		row{at: 30 * day, cost: 1, used: 1, reset: day},
		row{at: 31 * day, cost: 1, used: 1, reset: 28 * day},
	)
}

func TestARefundStaysInItsWindow(t *testing.T) {
	r := rate(Fixed, 3, 3, 10*sec)
	first, _ := Window{}.Charge(r, 0, 5)
	assert.EqualValues(t, 3, first.Refund(micros(sec), 2, first.Mark()).Used)

	second, _ := first.Charge(r, micros(10*sec), 2)
	assert.EqualValues(t, 2, second.Refund(micros(11*sec), 2, first.Mark()).Used)
}
