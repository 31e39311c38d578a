//go:build !race

package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

// This would take minutes under the race detector. CI runs it in make portable.
func TestFloodOfAStoreOfTheDefaultBoundGivesNoClientMore(t *testing.T) {
	store := core.NewMemoryStore(core.MemoryConfig{Now: noon})
	f := heavyFlood{limiter: limiterIn(store, core.FixedWindow(10, time.Hour)), clients: 100, perRound: 50_000}
	f.send(t, 1<<20)
	assert.Equal(t, 1000, f.askInRounds(t, f.limiter, 32))
	assert.Equal(t, 1<<20, store.Stats().Keys)
}
