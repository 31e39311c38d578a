package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
)

// Config configures a [Limiter]. Only Limits is required.
type Config struct {
	// Name keeps this limiter's counters apart from others in the same store,
	// and appears in headers, logs and metrics: up to 64 ASCII letters, digits,
	// '-' and '_'. It is required with a Store, and otherwise "default".
	Name string

	// Limits are the 1 to 8 limits that a request must pass, all or nothing.
	// Their names must differ, and only one may be an enforced leaky bucket.
	Limits []Limit

	// Store holds the counters. The default is a private [MemoryStore].
	Store Store

	// OnStoreError says who decides while the store fails. Default: [FailLocal].
	OnStoreError FailureMode

	// Replicas is how many processes share the store. FailLocal gives this one
	// 1/Replicas of each limit, rounded up. Default: 1.
	Replicas int

	// Observe is called once for each decision, on the caller's goroutine,
	// and also for a call that ends in an error. It must be quick.
	Observe func(context.Context, Event)
}

// Limiter decides, for each key, which requests pass. Make one with [New]. It
// is safe for concurrent use, and there is nothing to close.
type Limiter struct {
	family *family
	rules  []rule
	shares []rule // what FailLocal enforces in their place

	maxCost  int64
	enforces bool // some limit is no shadow
	paces    bool // some enforced limit is a leaky bucket
	calendar bool // some limit goes by the wall clock
}

// family is what a Limiter shares with its plans.
type family struct {
	name     string
	store    Store
	memory   *MemoryStore // store, if it is one: it cannot fail, and is called directly
	local    *MemoryStore // FailLocal's counters
	onError  FailureMode
	replicas int64
	observe  func(context.Context, Event)
	outage   atomic.Bool // has been logged, and its end has not
}

// New returns a limiter, or an error that names what is wrong with cfg.
func New(cfg Config) (*Limiter, error) {
	switch {
	case cfg.Name == "" && cfg.Store != nil:
		return nil, errors.New("sluice: Config.Name is required with a Store, to keep limiters' counters apart")
	case !validName(cfg.Name, "-_"):
		return nil, fmt.Errorf("sluice: Config.Name %.80q must be at most %d ASCII letters, digits, '-' and '_'", cfg.Name, maxName)
	case cfg.OnStoreError < FailLocal || cfg.OnStoreError > FailClosed:
		return nil, fmt.Errorf("sluice: Config.OnStoreError is %d, but must be FailLocal, FailOpen or FailClosed", cfg.OnStoreError)
	case cfg.Replicas < 0:
		return nil, fmt.Errorf("sluice: Config.Replicas is %d, but cannot be negative", cfg.Replicas)
	}
	f := &family{
		name:     cmp.Or(cfg.Name, "default"),
		store:    cfg.Store,
		onError:  cfg.OnStoreError,
		replicas: int64(max(cfg.Replicas, 1)),
		observe:  cfg.Observe,
	}
	if f.store == nil {
		f.store = NewMemoryStore(MemoryConfig{})
	}
	switch memory, ok := f.store.(*MemoryStore); {
	case ok && (memory == nil || memory.shards == nil):
		return nil, errors.New("sluice: Config.Store is a nil or zero MemoryStore: make it with NewMemoryStore")
	case ok:
		f.memory = memory
	case f.onError == FailLocal:
		f.local = NewMemoryStore(MemoryConfig{})
	}
	return f.limiter(cfg.Limits)
}

// MustNew is [New] for a configuration in the source: it panics on an error.
func MustNew(cfg Config) *Limiter {
	l, err := New(cfg)
	if err != nil {
		panic(err)
	}
	return l
}

// Plan returns a limiter with other limits over the same counters, and
// otherwise the same configuration. It is cheap enough to call per request.
//
// A counter is identified by its limit's name, algorithm and period, not by n
// or the burst, so a key that changes plan keeps what it has used. A bucket
// refills at the rate of the plan that last asked for a decision, and a move to
// a smaller plan caps its use at the new capacity.
func (l *Limiter) Plan(limits ...Limit) (*Limiter, error) { return l.family.limiter(limits) }

// Name returns [Config.Name], or "default".
func (l *Limiter) Name() string { return l.family.name }

// Rules describes the limiter's limits, in the order given.
func (l *Limiter) Rules() []Rule {
	rules := make([]Rule, len(l.rules))
	for i := range rules {
		rules[i] = l.rules[i].Rule
	}
	return rules
}

func (f *family) limiter(limits []Limit) (*Limiter, error) {
	if len(limits) < 1 || len(limits) > maxLimits {
		return nil, fmt.Errorf("sluice: a limiter needs 1 to %d limits, but has %d", maxLimits, len(limits))
	}
	if f.memory != nil && f.memory.maxKeys < int64(len(limits)) {
		return nil, fmt.Errorf("sluice: MaxKeys is %d, but one key needs %d counters", f.memory.maxKeys, len(limits))
	}
	l := &Limiter{family: f, rules: make([]rule, 0, len(limits)), maxCost: math.MaxInt64}
	for _, limit := range limits {
		if err := l.add(limit); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *Limiter) add(limit Limit) error {
	if err := limit.check(); err != nil {
		return err
	}
	f, r := l.family, limit.compile()
	// Clients compare the names in headers without regard to case.
	if slices.ContainsFunc(l.rules, func(other rule) bool { return strings.EqualFold(other.Name, r.Name) }) {
		return fmt.Errorf("sluice: limit %q: another limit is named %q too: tell them apart with Named", limit, r.Name)
	}
	if !r.Shadow {
		if l.paces && r.kind == KindLeaky {
			return fmt.Errorf("sluice: limit %q: only one leaky bucket can set a limiter's pace: make the other a token bucket", limit)
		}
		l.enforces = true
		l.paces = l.paces || r.kind == KindLeaky
		if !r.flat {
			l.maxCost = min(l.maxCost, r.capacity)
		}
	}
	l.calendar = l.calendar || r.kind.calendar()
	if memory := cmp.Or(f.memory, f.local); memory != nil {
		memory.identify(f.name, &r)
	}
	l.rules = append(l.rules, r)
	if f.local != nil {
		l.shares = append(l.shares, r.share(f.replicas))
	}
	return nil
}
