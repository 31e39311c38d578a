package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

const defaultMaxKeys = 1 << 20

var errZeroStore = errors.New("the MemoryStore is zero: make it with NewMemoryStore")

// MemoryConfig configures a [MemoryStore]. The zero value is ready to use.
type MemoryConfig struct {
	// MaxKeys is a hard bound on the number of counters; a key or member has one
	// for each limit, and a block counts as one. At the bound a new counter replaces an
	// expired one, or else the least used idle one of a small sample. Zero or less means 2^20.
	MaxKeys int

	// Now is the store's clock, for tests and replays. It must be safe to call
	// from any goroutine, and does not drive waiting. The default is monotonic.
	Now func() time.Time
}

// MemoryStats is a snapshot of a [MemoryStore].
type MemoryStats struct {
	Keys      int   // counters held, with expired ones that are not yet swept
	Evictions int64 // counters dropped at MaxKeys while they were still in use
}

// MemoryStore is the [Store] for one process. Several limiters may share one.
//
// It keeps 64-bit hashes of keys under a secret seed, never the keys, in
// tables that the garbage collector need not scan. A counter's memory goes back
// within two minutes of its being fully refilled. There is nothing to close:
// the store runs no goroutine between sweeps, and is collected once dropped.
type MemoryStore struct {
	counters *memory.Store
}

// NewMemoryStore returns an empty store.
func NewMemoryStore(cfg MemoryConfig) *MemoryStore {
	if cfg.MaxKeys <= 0 {
		cfg.MaxKeys = defaultMaxKeys
	}
	return &MemoryStore{memory.New(cfg.MaxKeys, cfg.Now)}
}

// Stats returns the store's current figures.
func (s *MemoryStore) Stats() MemoryStats {
	if s.counters == nil {
		return MemoryStats{}
	}
	return MemoryStats{Keys: s.counters.Keys(), Evictions: s.counters.Evictions()}
}

// Take implements [Store].
func (s *MemoryStore) Take(_ context.Context, step Step) (Result, error) {
	return s.run(step, 0, func(p *memory.Plan, costs []int64, a *answer) {
		a.at, a.blocks = p.Take(step.owner(), costs, memory.Terms{MaxDelay: step.MaxDelay}, a.outcomes[:])
		for i, c := range step.Charges {
			if o := &a.outcomes[i]; !c.Shadow {
				o.Wait = max(o.Wait, a.blocks.Wait())
			}
		}
	})
}

// Adjust implements [Store].
func (s *MemoryStore) Adjust(_ context.Context, step Step) (Result, error) {
	marks := make([]algorithm.Mark, len(step.Charges))
	for i, c := range step.Charges {
		marks[i] = algorithm.Mark(c.Mark)
	}
	return s.run(step, -algorithm.MaxUsed, func(p *memory.Plan, costs []int64, a *answer) {
		a.at = p.AdjustUntil(step.owner(), costs, marks, algorithm.Deadline(step.Until), a.outcomes[:])
	})
}

// Peek implements [Store].
func (s *MemoryStore) Peek(_ context.Context, step Step) (Result, error) {
	return s.run(step, -algorithm.MaxUsed, func(p *memory.Plan, _ []int64, a *answer) {
		a.at, a.blocks = p.Peek(step.owner(), a.outcomes[:])
	})
}

// Reset implements [Store].
func (s *MemoryStore) Reset(_ context.Context, step Step) error {
	_, err := s.run(step, -algorithm.MaxUsed, func(p *memory.Plan, _ []int64, _ *answer) { p.Reset(step.owner()) })
	return err
}

// Block implements [Store].
func (s *MemoryStore) Block(_ context.Context, step Step) (Result, error) {
	if s.counters == nil {
		return Result{}, fmt.Errorf("%w: %w", ErrUnavailable, errZeroStore)
	}
	at, blocks := s.counters.Plan(step.Limiter, nil).Block(step.owner(), min(step.Block, algorithm.MaxPeriod))
	return Result{Now: time.UnixMicro(at), KeyBlock: blocks.Key, MemberBlock: blocks.Member}, nil
}

// run converts a step for the counters, and their outcomes back. A limiter's own
// decisions skip this, since it keeps a memory.Plan.
func (s *MemoryStore) run(step Step, minCost int64, do func(*memory.Plan, []int64, *answer)) (Result, error) {
	if err := s.check(step, minCost); err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	n := len(step.Charges)
	rules, costs, a := make([]memory.Rule, n), make([]int64, n), answer{}
	for i, c := range step.Charges {
		rules[i], costs[i] = c.forMemory(), c.Cost
	}
	do(s.counters.Plan(step.Limiter, rules), costs, &a)

	result := Result{Now: time.UnixMicro(a.at), Outcomes: make([]Outcome, n), KeyBlock: a.blocks.Key, MemberBlock: a.blocks.Member}
	for i, o := range a.outcomes[:n] {
		result.Outcomes[i] = Outcome{
			Wait: o.Wait, Delay: o.Delay, Used: o.Used,
			ResetAfter: o.ResetAfter, NextAfter: o.NextAfter, Charged: o.Charged, Mark: Mark(o.Mark),
		}
	}
	return result, nil
}

func (s *MemoryStore) check(step Step, minCost int64) error {
	if s.counters == nil {
		return errZeroStore
	}
	if len(step.Charges) < 1 || len(step.Charges) > maxLimits {
		return fmt.Errorf("a step names 1 to %d counters, but this has %d", maxLimits, len(step.Charges))
	}
	for i, c := range step.Charges {
		if slices.ContainsFunc(step.Charges[:i], func(other Charge) bool { return other.Name == c.Name }) {
			return fmt.Errorf("two rules are named %.80q", c.Name)
		}
		if r := c.forMemory(); r.Check() != nil {
			return fmt.Errorf("rule %.80q: %w", c.Name, r.Check())
		}
		if c.Cost < minCost || c.Cost > algorithm.MaxUsed {
			return fmt.Errorf("rule %.80q: a cost of %d is out of range", c.Name, c.Cost)
		}
	}
	return nil
}

func (r Rule) forMemory() memory.Rule {
	return memory.Rule{Rate: r.rate(), Name: r.Name, Shadow: r.Shadow, PerMember: r.PerMember, InFlight: r.InFlight, Ban: r.Ban}
}

func (s *Step) owner() memory.Owner { return memory.Owner{Key: s.Key, Member: s.Member} }
