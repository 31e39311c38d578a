package adaptertest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/core"
)

// Backend is an empty store that a test can take away and bring back.
type Backend struct {
	Store   core.Store
	Stop    func() // once it returns, the store fails
	Restart func() // the store may take a while to notice, and may have lost its counters
}

func newSwitchedBackend(*testing.T) Backend {
	s := &switchedStore{Store: newWorld().store}
	return Backend{Store: s, Stop: func() { s.off.Store(true) }, Restart: func() { s.off.Store(false) }}
}

// switchedStore neither decides nor settles while it is off.
type switchedStore struct {
	core.Store
	off atomic.Bool
}

func (s *switchedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if s.off.Load() {
		return core.Result{}, errors.New("switched off")
	}
	return s.Store.Take(ctx, step)
}

func (s *switchedStore) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	if s.off.Load() {
		return core.Result{}, errors.New("switched off")
	}
	return s.Store.Adjust(ctx, step)
}
