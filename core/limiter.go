package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/internal/holders"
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

	// Replicas is the least number of processes that FailLocal divides each limit by. The Redis store counts
	// them itself, so set it only where that falls short: beside replicas of release 3, or for
	// one that starts in an outage. [Limiter.SetReplicas] changes it.
	Replicas int

	// Logger is told when an outage of the store starts and ends, unless the request
	// came through middleware that has a Logger of its own. Default: [slog.Default].
	Logger *slog.Logger

	// Observe is called once for each decision, on the caller's goroutine,
	// and also for a call that ends in an error. It must be quick, and safe for concurrent use.
	Observe func(context.Context, Event)
}

// Limiter decides, for each key, which requests pass. Make one with [New]. It is safe for
// concurrent use. There is nothing to close, but with a shared store call [Limiter.Flush] before the process exits.
type Limiter struct {
	*keeper
	family *family
	plan   *scheduler
	member string

	direct bool  // its counters are in memory, and it has no observer and no InFlight limit
	single *plan // set if, besides, memory.Plan.TakeOne can make its decisions
}

// family is what a Limiter shares with its plans.
type family struct {
	keeper   *keeper
	name     string
	store    Store
	observe  func(context.Context, Event)
	outages  outages
	renewals chan struct{}
	queues   queues

	announced atomic.Bool // an observer has been told of the fallback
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
		keeper:  holders.NewKeeper(),
		name:    cmp.Or(cfg.Name, "default"),
		store:   cfg.Store,
		observe: cfg.Observe,
		outages: outages{mode: cfg.OnStoreError, logger: cfg.Logger},
		queues:  queues{seed: maphash.MakeSeed(), shared: cfg.Store != nil},
	}
	if f.store == nil {
		f.store = NewMemoryStore(MemoryConfig{})
	}
	switch memory, ok := f.store.(*MemoryStore); {
	case ok && (memory == nil || memory.counters == nil):
		return nil, errors.New("sluice: Config.Store is a nil or zero MemoryStore: make it with NewMemoryStore")
	case !ok:
		f.queues.refused.MostAsking, f.renewals = mostAsking, make(chan struct{}, maxRenewals)
		if cfg.OnStoreError == FailLocal {
			f.outages.fallback = newFallback(f.name, f.store, f.outages.logDrop)
			f.outages.fallback.floor.Store(int64(cfg.Replicas))
		}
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
// A counter is identified by its limit's name, algorithm, period and PerMember, not by
// n or the burst, so a key that changes plan keeps what it has used. An admitted
// request moves a bucket to its plan's rate, and a refused one only to a faster
// rate. So after a move to a smaller plan, use above the new capacity drains at
// the old rate, and no mix of plans gives a key more than the largest burst plus
// the fastest rate.
func (l *Limiter) Plan(limits ...Limit) (*Limiter, error) {
	plan, err := l.family.limiter(limits)
	if err != nil || l.member == "" {
		return plan, err
	}
	return plan.Member(l.member), nil
}

// Member returns the same limiter for one member of each key, such as a user of an
// organisation. Its [Limit.PerMember] limits count that member alone, and the others
// the whole key, all in one atomic step. It is cheap enough to call per request.
//
// Member and [Limiter.Plan] can be called in either order. A limiter that has no
// member has the member "".
func (l *Limiter) Member(name string) *Limiter {
	member := *l
	member.member, member.single = name, nil
	return &member
}

// Name returns [Config.Name], or "default".
func (l *Limiter) Name() string { return l.family.name }

// Rules describes the limiter's limits, in the order given.
func (l *Limiter) Rules() []Rule { return l.plan.describe() }

// Traits is what middleware has to know of a [Limiter].
type Traits struct {
	NeedsMember bool // it has a PerMember limit, and its member is ""
	InMemory    bool // its store is a MemoryStore, so that its counters are this process's own
	InFlight    bool // it has an InFlight limit
}

// Traits is cheap enough to call per request.
func (l *Limiter) Traits() Traits {
	return Traits{NeedsMember: l.plan.members && l.member == "", InMemory: l.plan.memory != nil, InFlight: l.plan.leases}
}

func (f *family) limiter(limits []Limit) (*Limiter, error) {
	rules, err := compile(limits)
	if err != nil {
		return nil, err
	}
	if err := f.canKeep(limits); err != nil {
		return nil, err
	}
	s := f.scheduler(rules)
	l := &Limiter{keeper: f.keeper, family: f, plan: s, direct: s.memory != nil && f.observe == nil && !s.leases}
	if l.direct && len(rules) == 1 && rules[0].isPlain() {
		l.single = s.plan
	}
	return l, nil
}

func (f *family) scheduler(rules []rule) *scheduler {
	return &scheduler{backend: backend{plan: newPlan(f.name, f.store, rules), outages: &f.outages, renewals: f.renewals}, queues: &f.queues}
}

// besides returns the limiter without the InFlight limits under which a ticket has a permit, or nil if no other is left.
func (l *Limiter) besides(t *Ticket, key string) *Limiter {
	rules := slices.DeleteFunc(slices.Clone(l.plan.rules), func(r rule) bool {
		return r.InFlight && t.hasPermit(l.plan.outages, l.owner(key), &r)
	})
	if len(rules) == 0 {
		return nil
	}
	s := l.family.scheduler(rules)
	s.announced.Store(true) // These are no new plan for an observer to learn of.
	return &Limiter{keeper: l.keeper, family: l.family, plan: s, member: l.member}
}

func (l *Limiter) owner(key string) memory.Owner { return memory.Owner{Key: key, Member: l.member} }

// canKeep returns an error if the store cannot keep what the limits need for one request.
func (f *family) canKeep(limits []Limit) error {
	var keyBlock, memberBlock int
	for _, limit := range limits {
		switch {
		case limit.hasBan && limit.perMember:
			memberBlock = 1
		case limit.hasBan:
			keyBlock = 1
		}
	}
	needed := len(limits) + keyBlock + memberBlock
	if memory, ok := f.store.(*MemoryStore); ok && memory.counters.MaxKeys() < needed {
		return fmt.Errorf("sluice: MaxKeys is %d, but one key needs %d counters", memory.counters.MaxKeys(), needed)
	}
	return nil
}

// Policy is what middleware enforces: a [Limit], which gets a budget of its own
// wherever it is mounted; a [*Limiter], which has one budget everywhere; or a [*Gate].
type Policy interface {
	limiter() (*Limiter, error)
}

// Resolve returns the limiter that enforces p, or an error for a gate. It is for adapters.
func Resolve(p Policy) (*Limiter, error) {
	if p == nil {
		return nil, errors.New("sluice: the Policy is nil: pass a Limit, a *Limiter or a *Gate")
	}
	return p.limiter()
}

func (l Limit) limiter() (*Limiter, error) { return New(Config{Limits: []Limit{l}}) }

func (l *Limiter) limiter() (*Limiter, error) {
	if l == nil || l.family == nil {
		return nil, errors.New("sluice: the Policy is a nil or zero Limiter: make it with core.New")
	}
	return l, nil
}

// keeper lets middleware note which requests are running under a limiter or a gate. The alias keeps the field unexported.
type keeper = holders.Keeper
