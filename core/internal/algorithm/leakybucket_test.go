package algorithm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPacesWorkedExample(t *testing.T) {
	newCounter().play(t, rate(Leaky, 1, 3, 2*sec),
		row{cost: 1, delay: 0, used: 1, reset: 2 * sec},
		row{cost: 1, delay: 2 * sec, used: 2, reset: 4 * sec},
		row{cost: 1, delay: 4 * sec, used: 3, reset: 6 * sec},
		row{cost: 1, wait: 2 * sec, delay: 6 * sec, used: 3, reset: 6 * sec},
		row{at: 3 * sec, cost: 1, delay: 3 * sec, used: 3, reset: 5 * sec},
	)
}

func TestAQueueLongerThanMaxDelayHasNoRoom(t *testing.T) {
	(&counter{maxDelay: 2 * sec}).play(t, rate(Leaky, 1, 10, sec),
		row{cost: 5, delay: 0, used: 5, reset: 5 * sec},
		row{cost: 1, wait: 3 * sec, delay: 5 * sec, used: 5, reset: 5 * sec},
		row{cost: 9, wait: 4 * sec, delay: 5 * sec, used: 5, reset: 5 * sec},
		row{at: 3 * sec, cost: 1, delay: 2 * sec, used: 3, reset: 3 * sec},
	)
}

func TestOnlyTheLastInTheQueueCanLeave(t *testing.T) {
	r := rate(Leaky, 1, 10, sec)
	first, _ := Bucket{}.Charge(r, 0, 3)
	both, _ := first.Charge(r, 0, 2)

	b, _ := both.Leave(0, 3, first.Mark())
	assert.Equal(t, both, b)
	b, mark := both.Leave(0, 1, both.Mark())
	b, _ = b.Leave(0, 1, mark)
	assert.Equal(t, first, b)
}
