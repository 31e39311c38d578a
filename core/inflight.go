package core

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// retryEvery is how often a renewal or a release is repeated that the store did not carry out.
const retryEvery = time.Second

// Leases that began together are renewed together. If thousands did so at once, they would
// time out behind each other, and a healthy store would be taken for dead.
const maxRenewals = 256

// waker is told when this process has given something back.
type waker interface {
	Wake(key, member string, sure bool) // sure is false if a refund may not have been carried out
	Released(key, member string)
}

// lease is how a running request holds its permit under each [InFlight] limit.
//
// A permit is a unit of a sliding window, so every store can keep one, and it comes back by
// itself if its holder dies. A living holder renews it: it charges a new unit, and then gives
// the old one back. So the permit is never free in between, and for a moment counts twice.
//
//	time  holder      the counter's units
//	 0 s  admitted    1 back at 15 s
//	 5 s  renews      1 at 15 s and 1 at 20 s; then only the second
//	10 s  renews      1 at 20 s and 1 at 25 s; then only the second
//	12 s  releases    none. Had it died instead, the permit would be free at 25 s.
//
// Under FailLocal it always holds a permit in the fallback too, so that an outage gives out
// no second one. A request that began in an outage gets its permit in the store with its next renewal.
type lease struct {
	queues   waker
	renewals chan struct{} // has an element for each of the limiter's renewals that is under way
	fallback *fallback     // nil if the limiter has none
	owner    memory.Owner
	rules    uint8 // a bit for each rule under which it has a permit

	cleanup runtime.Cleanup
	dropped atomic.Bool // its ticket has been collected

	mu       sync.Mutex
	ended    bool
	timer    *time.Timer
	renewing sync.WaitGroup

	// These need no lock. Only one renewal runs at a time, and release waits for it to end.
	inStore, inFallback holding
	failingSince        time.Time // when the first of the renewals that have failed in a row began
}

// holding is the units that a lease has in one plan's store.
type holding struct {
	plan  *plan     // nil for the fallback of a limiter that has none
	units []receipt // one for each rule; nil if it has none there
}

// newLease holds the permits of an admitted request. It returns nil if that has none.
func (b *backend) newLease(o memory.Owner, v *verdict, queues waker) *lease {
	s := &lease{queues: queues, renewals: b.renewals, fallback: b.outages.fallback, owner: o, inStore: holding{plan: b.plan}}
	for i := range b.rules {
		// Under a shadow limit that refuses, the request would not have run.
		if b.rules[i].InFlight && v.outcomes[i].Wait == 0 {
			s.rules |= 1 << i
		}
	}
	if s.rules == 0 {
		return nil
	}
	if v.by == b.plan {
		s.inStore.units = s.permits(len(b.rules), v.receipt)
	}
	if local := b.localPlan(); local != nil && v.loans != nil {
		s.inFallback = holding{local.plan, s.permits(len(b.rules), func(i int) receipt { return v.loans[i] })}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := renewEvery
	if v.Degraded { // The store does not count it yet, and would give out its permit again.
		first = retryEvery
	}
	s.timer = time.AfterFunc(first, func() { s.inTurn(s.renew) })
	return s
}

// permits picks the lease's own among a receipt for each of n rules.
func (s *lease) permits(n int, receiptOf func(rule int) receipt) []receipt {
	units := make([]receipt, n)
	for i := range units {
		if s.rules>>i&1 == 1 {
			units[i] = receiptOf(i)
		}
	}
	return units
}

// inTurn runs f once few enough others are running.
func (s *lease) inTurn(f func()) {
	if s.renewals != nil {
		s.renewals <- struct{}{}
		defer func() { <-s.renewals }()
	}
	f()
}

func (s *lease) renew() {
	s.mu.Lock()
	if s.ended || s.dropped.Load() {
		s.mu.Unlock()
		return
	}
	s.renewing.Add(1)
	s.mu.Unlock()
	defer s.renewing.Done()

	if s.failingSince.IsZero() {
		s.failingSince = time.Now()
	}
	if s.inFallback.plan != nil {
		_ = s.renewIn(&s.inFallback) // Memory cannot fail.
	}
	if err := s.renewIn(&s.inStore); err != nil {
		if s.fallback != nil {
			s.fallback.failed()
		}
		s.timer.Reset(s.retryIn(err))
		return
	}
	s.failingSince = time.Time{}
	s.timer.Reset(renewEvery)
}

// retryIn waits longer after a renewal that may have run, since each such try can leave a unit
// behind. But it leaves time for two more tries before the lease lapses.
func (s *lease) retryIn(err error) time.Duration {
	lapsesIn := leaseTime - renewEvery - time.Since(s.failingSince)
	switch {
	case errors.Is(err, ErrUnavailable):
		return retryEvery
	case lapsesIn <= 0:
		return retryInDoubtEvery
	default:
		return min(max(lapsesIn-2*retryEvery, retryEvery), retryInDoubtEvery)
	}
}

// renewIn keeps the old units if it fails. New ones whose reply was lost lapse by themselves.
func (s *lease) renewIn(h *holding) error {
	fresh := s.permits(len(h.plan.rules), func(int) receipt { return receipt{units: 1} })
	if err := h.plan.adjust(context.Background(), s.owner, fresh); err != nil {
		return err
	}
	s.giveBack(h, false)
	h.units = fresh
	return nil
}

func (s *lease) isHeld() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended
}

// release waits for a renewal that is under way, so that nothing is held when its first call returns.
func (s *lease) release() {
	s.mu.Lock()
	ended := s.ended
	s.ended = true
	s.mu.Unlock()
	if ended {
		return
	}
	s.renewing.Wait()
	s.timer.Stop()
	s.cleanup.Stop()
	// The fallback's go last, or it would take those that the store still counts for another replica's.
	freed := s.giveBack(&s.inStore, true)
	if s.giveBack(&s.inFallback, true) || freed {
		s.queues.Released(s.owner.Key, s.owner.Member)
	}
}

// giveBack returns the units of a holding, and reports whether it has. Unless it frees their permits, newer units have replaced them.
func (s *lease) giveBack(h *holding, frees bool) bool {
	if h.units == nil {
		return false
	}
	refunds := h.units
	h.units = nil
	for i := range refunds {
		refunds[i].units = -refunds[i].units
	}
	return s.refund(h.plan, refunds, frees, leaseTime)
}

// refund tries again until the units have lapsed, so that a short outage does not keep permits
// from their key. It repeats only what was not carried out, or it could free another's permit.
func (s *lease) refund(p *plan, refunds []receipt, frees bool, lapseIn time.Duration) bool {
	err := p.adjust(context.Background(), s.owner, refunds)
	if errors.Is(err, ErrUnavailable) && lapseIn > retryEvery {
		again := func() {
			if s.refund(p, refunds, frees, lapseIn-retryEvery) && frees {
				s.queues.Released(s.owner.Key, s.owner.Member)
			}
		}
		time.AfterFunc(retryEvery, func() { s.inTurn(again) })
	}
	return err == nil
}
