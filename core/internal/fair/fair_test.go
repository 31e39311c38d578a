package fair

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The rules are tested through core.Gate. This checks what cannot be seen from there.
func TestKeyIsForgottenHoweverItsRequestsEnd(t *testing.T) {
	q := New[string](2)
	q.Slots = 1
	require.True(t, q.Start(1))
	q.Wait(2, 0, "is shed")
	q.Wait(3, 0, "gives up")
	shed, _ := q.Wait(4, 0, "is served")
	require.Equal(t, "is shed", shed)
	require.True(t, q.Leave(3, "gives up"))
	q.End(1, true)
	key, request, _ := q.Next()
	require.Equal(t, "is served", request)
	require.True(t, q.Start(key))
	q.End(key, true)

	assert.Empty(t, q.running)
	assert.Empty(t, q.queues)
	assert.Empty(t, q.idle.queues)
	assert.Empty(t, q.busy.queues)
	assert.Empty(t, q.toShed.queues)
}

// The keys that come first have something running, and so cannot have the spare slot that is handed over.
func TestHandOverDoesNotScanTheWaitingKeys(t *testing.T) {
	const keys = 10_000
	q := New[int](2 * keys)
	q.Slots, q.Spare = keys+1, keys
	for key := range Key(keys + 1) {
		require.True(t, q.Start(key))
	}
	for i := range 2 * keys {
		q.Wait(Key(i+1), -i/keys, i)
	}
	q.Lost()
	comparisons := 0
	for _, r := range []*ranking[int]{&q.idle, &q.busy, &q.toShed} {
		before := r.before
		r.before = func(a, b *keyQueue[int]) bool {
			comparisons++
			return before(a, b)
		}
	}
	for running, i := Key(0), 0; i < 100; i++ {
		comparisons = 0
		q.End(running, true)
		key, request, ok := q.Next()
		require.True(t, ok && q.Start(key))
		require.Equal(t, 2*keys-1-i, request)
		q.Lost()
		require.Less(t, comparisons, 100)
		running = key
	}
}

func TestElasticQueueKeepsOnlyItsSpareSlotsOpenAfterACut(t *testing.T) {
	q := New[string](1)
	q.Slots = 100
	q.SetLeast(16)
	for range 50 {
		require.True(t, q.Start(0))
	}
	q.Slots, q.Spare = 16, 2
	assert.Equal(t, []bool{false, true, false, true, false}, []bool{q.Start(0), q.Start(1), q.Start(1), q.Start(2), q.Start(3)})
}

func TestKeyThatFillsItsWindowHoldsUpNoLowerPriority(t *testing.T) {
	q := New[string](9)
	next := func() string {
		key, request, ok := q.Next()
		assert.True(t, !ok || q.Start(key))
		return request
	}
	q.Slots = 1
	q.SetLeast(1)
	require.True(t, q.Start(1))
	q.Slots = 3
	require.True(t, q.Start(1) && q.Start(2))
	q.Wait(1, 1, "urgent")
	q.Wait(2, 0, "ordinary")
	assert.True(t, q.NeedsSlots())
	q.Slots = 9
	assert.Equal(t, []string{"ordinary", ""}, []string{next(), next()})
	assert.False(t, q.NeedsSlots())
	q.Wait(2, 0, "later")
	q.SetLeast(3)
	assert.Equal(t, []string{"urgent", "later"}, []string{next(), next()})
}

func TestWindowWidensOnlyForRequestsThatEndInTime(t *testing.T) {
	q := New[string](1)
	fill := func() int {
		for q.Start(1) {
			continue
		}
		return q.Running
	}
	q.Slots = 4
	q.SetLeast(1)
	assert.Equal(t, 4, fill())
	q.Slots = 10
	q.End(1, false)
	assert.Equal(t, 5, fill())
	q.End(1, true)
	assert.Equal(t, 6, fill())
	for range 100 {
		q.End(1, true)
		fill()
	}
	q.Slots = 1000
	assert.Equal(t, 21, fill(), "it saves up no more than twice the slots")
}
