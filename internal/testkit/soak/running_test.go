package soak

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// running counts the handlers that run at once, by route and key.
type running struct {
	mu        sync.Mutex
	now, most map[[2]string]int
}

func (r *running) run(route, key string) {
	r.add([2]string{route, key}, 1)
	time.Sleep(2 * time.Millisecond)
	r.add([2]string{route, key}, -1)
}

func (r *running) add(id [2]string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.now == nil {
		r.now, r.most = map[[2]string]int{}, map[[2]string]int{}
	}
	r.now[id] += n
	r.most[id] = max(r.most[id], r.now[id])
}

// audit demands that a route reached its limit but never passed it, and holds nothing now.
func (r *running) audit(t *testing.T, route string, l *core.Limiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	most := 0
	for id, n := range r.most {
		if id[0] == route {
			most = max(most, n)
			usage, err := l.Usage(t.Context(), id[1])
			require.NoError(t, err)
			assert.Zero(t, usage[0].Used, "%s still holds permits", route)
		}
	}
	assert.Equal(t, inFlight, most, "the most requests of one key that ran at once on %s", route)
}
