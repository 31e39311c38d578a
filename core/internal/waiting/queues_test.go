package waiting

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type testWaiter = Waiter[struct{}]

// reasonWithinASecond returns asleep if w is not let through in that time.
func reasonWithinASecond(t *testing.T, w *testWaiter) Reason {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	reason, _ := w.Await(ctx)
	return reason
}

func TestWakeUpDuringATryIsNotMissed(t *testing.T) {
	for sure, want := range map[bool]Reason{true: Woken, false: Poll} {
		synctest.Test(t, func(t *testing.T) {
			var qs Queues[struct{}]
			head, next := qs.Join(ID{Key: "k"}, ID{}, 1, time.Time{}), qs.Join(ID{Key: "k"}, ID{}, 1, time.Now().Add(time.Minute))
			require.Equal(t, Woken, reasonWithinASecond(t, head))
			qs.Wake("k", "ada", sure)
			head.Refused(Refusal{Due: time.Now().Add(time.Hour), Earliest: time.Now().Add(time.Hour)}, struct{}{})
			assert.Equal(t, want, reasonWithinASecond(t, head))
			assert.Equal(t, asleep, reasonWithinASecond(t, next), "that refusal is out of date, and turns nobody away")
		})
	}
}

func TestReplyThatWasOvertakenLetsNoMoreAskAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		qs, waiters := Queues[struct{}]{MostAsking: 9}, make([]*testWaiter, 5)
		for i := range waiters {
			waiters[i] = qs.Join(ID{Key: "k"}, ID{}, 1, time.Time{})
		}
		asks := func(i int) bool { return reasonWithinASecond(t, waiters[i]) == Woken }
		admitted := func(i int, left int64) {
			waiters[i].PassOn(Room{left, 9, 9}, Room{}, struct{}{})
			waiters[i].Leave()
		}
		require.True(t, asks(0))
		admitted(0, 3)
		require.True(t, asks(1) && asks(2))
		admitted(2, 1)
		admitted(1, 2)
		assert.True(t, asks(3))
		assert.False(t, asks(4), "it could take the last unit first")
	})
}

func TestThoseBehindAskOnlyAsFarAsThereIsRoom(t *testing.T) {
	for room, want := range map[Room]int{{7, 9, 9}: 3, {99, 2, 9}: 2, {99, 9, 3}: 3, {99, 9, 9}: 4, {}: 1} {
		synctest.Test(t, func(t *testing.T) {
			qs, waiters := Queues[struct{}]{MostAsking: 4}, make([]*testWaiter, 8)
			for i := range waiters {
				waiters[i] = qs.Join(ID{Key: "k"}, ID{}, 2, time.Time{})
			}
			require.Equal(t, Woken, reasonWithinASecond(t, waiters[0]))
			waiters[0].PassOn(room, room, struct{}{})
			waiters[0].Leave()
			for i, w := range waiters[1:] {
				assert.Equal(t, i < want, reasonWithinASecond(t, w) == Woken, "caller %d, with %+v", i, room)
			}
		})
	}
}

func TestNothingIsKeptOfWaitersThatHaveLeft(t *testing.T) {
	var qs Queues[struct{}]
	var waiters []*testWaiter
	for i, member := range []string{"ada", "bob", "ada", "cy", "ada"} {
		w := qs.Join(ID{Key: "k", Member: member}, ID{Key: "k", Limits: uint64(i % 2)}, 1, time.Now().Add(time.Duration(9-i)*time.Hour))
		w.Refused(Refusal{Shared: true}, struct{}{})
		waiters = append(waiters, w)
	}
	assert.Equal(t, 10, qs.Len())
	for _, i := range []int{2, 4, 0, 3, 1} {
		waiters[i].Leave()
	}
	assert.Zero(t, qs.Len())
	assert.Nil(t, qs.index.queues)
}

func TestOwnRefusalCountsBeforeTheNewerNote(t *testing.T) {
	var qs Queues[string]
	key := ID{Key: "k"}
	ada, bob := qs.Join(ID{Key: "k", Member: "ada"}, key, 1, time.Time{}), qs.Join(ID{Key: "k", Member: "bob"}, key, 1, time.Time{})
	ada.Refused(Refusal{}, "ada's own")
	bob.GiveWay()
	bob.Refused(Refusal{Shared: true}, "the key's")
	assert.Equal(t, []string{"ada's own", "the key's"}, []string{ada.Note(), bob.Note()})
	qs.Wake("k", "ada", true)
	assert.Equal(t, "the key's", ada.Note())
}
