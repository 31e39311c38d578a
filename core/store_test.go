package core_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/storetest"
)

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store { return memoryOnClock(now) })
}

func TestWrappedMemoryStore(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store { return wrappedMemoryOnClock(now) })
}

func memoryOnClock(now func() time.Time) core.Store {
	return core.NewMemoryStore(core.MemoryConfig{Now: now})
}

// A Limiter calls a MemoryStore directly, but one behind a wrapper by its interface.
func wrappedMemoryOnClock(now func() time.Time) core.Store {
	return struct{ core.Store }{memoryOnClock(now)}
}
