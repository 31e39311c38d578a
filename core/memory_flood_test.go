package core_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// These tests are of a store that is full of keys which look as heavy as any client's.

// heavyFlood is an endless supply of new keys, each of which spends 10 units. Under a ban, it then asks for more.
type heavyFlood struct {
	limiter *core.Limiter
	sent    int

	clients  int // how many ask in each round
	perRound int // how many keys the flood sends in between
}

// A store of this bound has one shard, so no test depends on how keys are spread. It keeps a client through 62 other counters.
const oneShard = 500

func floodedStore() *core.MemoryStore {
	return core.NewMemoryStore(core.MemoryConfig{MaxKeys: oneShard, Now: noon})
}

func floodOf(l *core.Limiter) *heavyFlood { return &heavyFlood{limiter: l, clients: 10, perRound: 25} }

func (f *heavyFlood) send(t *testing.T, n int) {
	t.Helper()
	bans := f.limiter.Rules()[0].Ban > 0
	for range n {
		f.sent++
		key := "flood" + strconv.Itoa(f.sent)
		if d, err := f.limiter.AllowN(t.Context(), key, 10); err != nil || !d.Allowed {
			require.Failf(t, "a new key must pass", "%+v, error %v", d, err)
		}
		if bans {
			require.False(t, decide(t, f.limiter, key, 1).Allowed)
		}
	}
}

func (f *heavyFlood) askInRounds(t *testing.T, l *core.Limiter, rounds int) (admitted int) {
	t.Helper()
	for range rounds {
		for i := range f.clients {
			admitted += admittedOf(t, l, strconv.Itoa(i), 1)
		}
		f.send(t, f.perRound)
	}
	return admitted
}

func TestFullStoreLimitsNewClientsWhoKeepAsking(t *testing.T) {
	underEveryKind(t, 10, time.Hour, func(t *testing.T, limit core.Limit) {
		store := floodedStore()
		f := floodOf(limiterIn(store, limit))
		f.send(t, oneShard)
		assert.Equal(t, 100, f.askInRounds(t, f.limiter, 15))
		assert.Equal(t, oneShard, store.Stats().Keys)
	})
}

// The flood turns the store over fifteen times.
func TestFloodFreesNoUsedUpClientWhoKeepsAsking(t *testing.T) {
	for _, l := range []*core.Limiter{
		limiterIn(floodedStore(), core.FixedWindow(10, time.Hour)),
		limiterIn(floodedStore(), core.TokenBucket(10, time.Hour)),
		limiterIn(floodedStore(), core.SlidingWindow(10, time.Hour).PerMember()).Member("ada"),
	} {
		assert.Equal(t, 100, floodOf(l).askInRounds(t, l, 300), l.Rules()[0].Kind)
	}
}

func TestFloodOfLightKeysFreesNoIdleClientWhoHasUsedHalf(t *testing.T) {
	l := limiterIn(floodedStore(), core.FixedWindow(1000, time.Hour))
	const clients = oneShard * 3 / 10
	for i := range clients {
		decide(t, l, strconv.Itoa(i), 500)
	}
	floodOf(l).send(t, 20*oneShard)
	for i := range clients {
		require.EqualValues(t, 500, unitsLeft(t, l, strconv.Itoa(i)))
	}
}

func TestRefusedClientKeepsItsOtherCountersThroughAFlood(t *testing.T) {
	store := floodedStore()
	l := limiterIn(store, core.FixedWindow(2, time.Hour), core.Monthly(1000, nil))
	f := floodOf(limiterIn(store, core.Daily(10, nil)))
	require.Equal(t, 20, f.askInRounds(t, l, 300))
	for i := range 10 {
		assert.Equal(t, []int64{2, 2}, usedOf(t, l, strconv.Itoa(i)))
	}
}

func usedOf(t *testing.T, l *core.Limiter, key string) (used []int64) {
	usage, err := l.Usage(t.Context(), key)
	require.NoError(t, err)
	for _, u := range usage {
		used = append(used, u.Used)
	}
	return used
}

func TestFloodFreesNoPermit(t *testing.T) {
	for name, wrap := range map[string]func(core.Store) core.Store{
		"direct":  func(s core.Store) core.Store { return s },
		"wrapped": func(s core.Store) core.Store { return struct{ core.Store }{s} },
	} {
		t.Run(name, func(t *testing.T) {
			store := floodedStore()
			l := limiterIn(wrap(store), core.InFlight(2))
			start := func() (started int) {
				for i := range 10 {
					ticket, err := l.Reserve(t.Context(), strconv.Itoa(i), 1)
					require.NoError(t, err)
					t.Cleanup(ticket.Release)
					if ticket.Decision().Allowed {
						started++
					}
				}
				return started
			}
			running := start()
			f := floodOf(limiterIn(store, core.FixedWindow(10, time.Hour).WithBan(time.Hour)))
			f.send(t, 10*oneShard)
			assert.Equal(t, 20, running+start()+start())
		})
	}
}

func TestFloodOfBansFreesNoBlockedClientWhoKeepsAsking(t *testing.T) {
	f := floodOf(limiterIn(floodedStore(), core.FixedWindow(10, time.Hour).WithBan(time.Hour)))
	for i := range 10 {
		require.NoError(t, f.limiter.Block(t.Context(), strconv.Itoa(i), time.Minute))
	}
	assert.Zero(t, f.askInRounds(t, f.limiter, 300))
}
