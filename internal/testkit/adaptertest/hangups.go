package adaptertest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func (s suite) hangUps(t *testing.T) {
	s.needNetHTTP(t)

	rule(t, "a client that leaves the queue gives up its turn, stays counted under other limits, and never reaches the handler", func(t *testing.T) {
		queued := make(chan struct{}, 1)
		l := core.MustNew(core.Config{
			Name: "api", Limits: []core.Limit{hourly(), core.Daily(10, nil)}, Store: newWorld().store,
			Observe: func(_ context.Context, e core.Event) {
				if e.Decision.Delay > 0 {
					queued <- struct{}{}
				}
			},
		})
		handler, calls := counted()
		outermost, done := finishing()
		c := s.serve(t, handler, outermost, limit(l))
		c.expect("/", 200)
		receive(t, done)
		c.leave(queued)
		receive(t, done)
		assert.Equal(t, 1, calls())
		usage, err := l.Usage(t.Context(), "127.0.0.1")
		require.NoError(t, err)
		assert.Equal(t, []int64{1, 2}, []int64{usage[0].Used, usage[1].Used})
	})

	for name, finish := range map[string]Handler{"replies": hello, "fails": func(Context) error { return StatusError(404) }} {
		rule(t, "a client that left always counts, when the handler "+name, func(t *testing.T) {
			l, running := frozen(perMinute(5)), make(chan struct{})
			outermost, done := finishing()
			c := s.serve(t, func(c Context) error {
				close(running)
				<-c.Context().Done()
				return finish(c)
			}, outermost, limitWith(l, Config{Count: func(int) bool { return false }}))
			c.leave(running)
			receive(t, done)
			assert.EqualValues(t, 4, left(t, l))
		})
	}

	rule(t, "hanging up on the store is no way past FailOpen, and no outage", func(t *testing.T) {
		var log logs
		store := stalledStore{asked: make(chan struct{})}
		l := core.MustNew(core.Config{Name: "api", Limits: []core.Limit{perMinute(1)}, Store: store, OnStoreError: core.FailOpen})
		handler, calls := counted()
		outermost, done := finishing()
		s.serve(t, handler, outermost, limitWith(l, Config{Logger: log.logger()})).leave(store.asked)
		receive(t, done)
		assert.Zero(t, calls())
		assert.Empty(t, log.all())
	})
}

// stalledStore takes one request, and holds it until its caller gives up.
type stalledStore struct {
	core.Store
	asked chan struct{}
}

func (s stalledStore) Take(ctx context.Context, _ core.Step) (core.Result, error) {
	close(s.asked)
	<-ctx.Done()
	return core.Result{}, ctx.Err()
}
