package soak

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
)

// The routes, each with one limiter that all four frameworks share.
const (
	flooded = "/flooded" // a small memory store under a flood of keys
	planned = "/planned" // a plan that changes from request to request
	closed  = "/closed"  // Redis, FailClosed
	local   = "/local"   // Redis, FailLocal
	paced   = "/paced"   // a leaky bucket
	permits = "/permits" // InFlight on Redis, FailClosed
	nearby  = "/nearby"  // InFlight in memory

	exhausted  = "exhausted" // a key that used up its limit before the flood
	alwaysFree = "-free"     // ends the keys that never change plan
	staying    = "staying"   // the paced key of the clients that do not hang up
	quota      = 50
	pace       = 500 // a second
	maxKeys    = 2000
	inFlight   = 2

	// window outlasts a key's one second of traffic, and ends within the soak.
	window = 20 * time.Second
)

type service struct {
	limiters map[string]*core.Limiter
	free     *core.Limiter // the smaller plan of planned
	timed    *core.Limiter // paces the key staying, in a timedStore
	bounded  *core.MemoryStore
	urls     []string
	restarts atomic.Int64
	running  running

	mu       sync.Mutex
	degraded map[string]int64     // by key: what FailLocal admitted
	admitted map[[2]string]*tally // by route and key
	due, ran []time.Time          // when the paced requests of staying might go on, and when they did
}

type tally struct {
	count, firstRestart, lastRestart int64
	first, last                      time.Time
}

func newService(t *testing.T, client *redis.Client) *service {
	s := &service{
		bounded:  core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys}),
		degraded: map[string]int64{}, admitted: map[[2]string]*tally{},
	}
	shared := redisstore.New(client, redisstore.Config{})
	limiter := func(name string, store core.Store, mode core.FailureMode, limit core.Limit) *core.Limiter {
		return core.MustNew(core.Config{Name: name, Store: store, OnStoreError: mode, Limits: []core.Limit{limit}, Observe: s.observe})
	}
	s.limiters = map[string]*core.Limiter{
		flooded: limiter("flooded", s.bounded, core.FailLocal, core.TokenBucket(5, 100*24*time.Hour)),
		planned: limiter("planned", nil, core.FailLocal, core.SlidingWindow(quota, window)),
		closed:  limiter("closed", shared, core.FailClosed, core.SlidingWindow(quota, window)),
		local:   limiter("local", shared, core.FailLocal, core.FixedWindow(quota, window)),
		paced:   limiter("paced", nil, core.FailLocal, core.LeakyBucket(pace, time.Second).WithBurst(5)),
		permits: limiter("permits", shared, core.FailClosed, core.InFlight(inFlight)),
		nearby:  limiter("nearby", nil, core.FailLocal, core.InFlight(inFlight)),
	}
	s.timed = limiter("paced", timedStore{core.NewMemoryStore(core.MemoryConfig{Now: time.Now}), s}, core.FailClosed, core.LeakyBucket(pace, time.Second).WithBurst(5))
	var err error
	s.free, err = s.limiters[planned].Plan(core.SlidingWindow(quota/5, window))
	require.NoError(t, err)
	_, err = s.limiters[flooded].AllowN(t.Context(), exhausted, 5)
	require.NoError(t, err)
	s.urls = app{s.limiters, s.limiterFor, s.handle, slog.New(slog.DiscardHandler)}.serve(t)
	return s
}

// limiterFor is nil for the route's own limiter.
func (s *service) limiterFor(route, plan string) *core.Limiter {
	switch {
	case route == planned && plan == "free":
		return s.free
	case plan == staying:
		return s.timed
	}
	return nil
}

// timedStore notes when each request that it admits is due. A Delay counts from the store's
// decision, and an observer hears of that only later.
type timedStore struct {
	core.Store
	service *service
}

func (s timedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	result, err := s.Store.Take(ctx, step)
	if err == nil && result.Outcomes[0].Wait == 0 {
		s.service.mu.Lock()
		defer s.service.mu.Unlock()
		s.service.due = append(s.service.due, result.Now.Add(result.Outcomes[0].Delay))
	}
	return result, err
}

func (s *service) observe(_ context.Context, e core.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Decision.Degraded && e.Decision.Allowed {
		s.degraded[e.Key]++
	}
}

// handle notes a request that got past its limiter.
func (s *service) handle(route, key string, _ int64) {
	if route == permits || route == nearby {
		s.running.run(route, key)
		return
	}
	if route == flooded && key != exhausted {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if key == staying {
		s.ran = append(s.ran, time.Now())
	}
	id := [2]string{route, key}
	if s.admitted[id] == nil {
		s.admitted[id] = &tally{firstRestart: s.restarts.Load(), first: time.Now()}
	}
	s.admitted[id].count++
	s.admitted[id].lastRestart, s.admitted[id].last = s.restarts.Load(), time.Now()
}

// audit holds what was admitted since the last one against what the docs allow.
func (s *service) audit(t *testing.T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reached := map[string]bool{}
	for id, got := range s.admitted {
		forgotten := quota * (got.lastRestart - got.firstRestart)
		most := map[string]int64{
			flooded: 0,
			planned: quota,
			closed:  quota + forgotten,
			local:   quota + forgotten + min(s.degraded[id[1]], quota),       // local counters start unused
			paced:   int64(got.last.Sub(got.first).Seconds()*pace) + callers, // who may have been held up
		}[id[0]]
		if strings.HasSuffix(id[1], alwaysFree) {
			most = quota / 5
		}
		assert.LessOrEqual(t, got.count, most, "%s admitted too much", id[0])
		reached[id[0]] = reached[id[0]] || got.count >= quota
	}
	assert.Equal(t, map[string]bool{planned: true, closed: true, local: true, paced: true}, reached, "which limits the traffic reached")
	assert.LessOrEqual(t, s.bounded.Stats().Keys, maxKeys)
	slices.SortFunc(s.due, time.Time.Compare)
	require.Len(t, s.ran, len(s.due))
	for i := range s.due {
		require.False(t, s.ran[i].Before(s.due[i]), "a paced request went on before its delay was over")
	}
	s.due, s.ran = nil, nil
	s.degraded, s.admitted = map[string]int64{}, map[[2]string]*tally{}
}
