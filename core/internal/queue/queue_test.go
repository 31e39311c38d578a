package queue_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core/internal/queue"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

type waiter struct {
	id         int
	late, gone bool
}

func (w *waiter) Late() bool { return w.late }

func (w *waiter) Gone() bool { return w.gone }

func TestPropertyServesInTurnsTheOldestInTimeAndTheNewestLate(t *testing.T) {
	seeded.Check(t, 300, func(t *rapid.T) {
		var q queue.Queue[*waiter]
		var waiting []*waiter // oldest first, and none is gone
		pushed, lastWasOnTime := 0, false
		t.Repeat(map[string]func(*rapid.T){
			"push": func(*rapid.T) {
				pushed++
				waiting = append(waiting, &waiter{id: pushed})
				q.Push(waiting[len(waiting)-1])
			},
			"time passes": func(t *rapid.T) {
				for _, w := range waiting[:rapid.IntRange(0, len(waiting)).Draw(t, "late")] {
					w.late = true
				}
			},
			"one gives up": func(t *rapid.T) {
				if len(waiting) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(waiting)-1).Draw(t, "who")
				waiting[i].gone = true
				waiting = slices.Delete(waiting, i, i+1)
			},
			"pop": func(t *rapid.T) {
				got, ok := q.Pop()
				if require.Equal(t, len(waiting) > 0, ok); !ok {
					return
				}
				i := slices.IndexFunc(waiting, func(w *waiter) bool { return !w.late })
				if i < 0 {
					i = len(waiting) - 1
				} else if i > 0 && lastWasOnTime {
					i--
				}
				require.Same(t, waiting[i], got)
				lastWasOnTime = !got.late
				waiting = slices.Delete(waiting, i, i+1)
			},
		})
	})
}

func TestQueueThatNobodyServesDoesNotGrow(t *testing.T) {
	var q queue.Queue[*waiter]
	var all []*waiter
	for i := range 1000 {
		all = append(all, &waiter{})
		if q.Push(all[i]); i >= 10 {
			all[i-5].late, all[i-10].gone = true, true
		}
	}
	assert.Equal(t, 10, q.Len())
}
