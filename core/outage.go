package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// FailureMode says who decides while the store fails.
type FailureMode int

const (
	// FailLocal decides in this process's memory. Each replica gives out its part of what the store
	// last said was left, and writes those units back once the store answers again.
	FailLocal FailureMode = iota
	// FailOpen admits a request without counting it. The Redis store still refuses a key
	// that was flooding it, until that key's wait is over. No mode admits after [ErrBacklog].
	FailOpen
	// FailClosed admits nothing: calls return an error wrapping [ErrUnavailable].
	FailClosed
)

// String returns "local", "open" or "closed".
func (m FailureMode) String() string {
	if m < FailLocal || m > FailClosed {
		return fmt.Sprintf("FailureMode(%d)", int(m))
	}
	return [...]string{"local", "open", "closed"}[m]
}

// MarshalText is String, but an error for an unknown mode.
func (m FailureMode) MarshalText() ([]byte, error) {
	if m < FailLocal || m > FailClosed {
		return nil, fmt.Errorf("sluice: %v is not a failure mode", m)
	}
	return []byte(m.String()), nil
}

// UnmarshalText reads "local", "open" or "closed", in any letter case.
func (m *FailureMode) UnmarshalText(text []byte) error {
	for mode := FailLocal; mode <= FailClosed; mode++ {
		if strings.EqualFold(strings.TrimSpace(string(text)), mode.String()) {
			*m = mode
			return nil
		}
	}
	return fmt.Errorf(`sluice: %.80q is not a failure mode: write "local", "open" or "closed"`, text)
}

// outages is what a limiter and all its plans keep for failures of their store.
type outages struct {
	mode     FailureMode
	fallback *fallback    // nil unless the mode is FailLocal and the store can fail
	logger   *slog.Logger // nil for slog.Default

	// Where a worker and middleware share a limiter, one log would let the
	// worker's line keep the middleware's own Logger from being told.
	inConfig, inOptions outageLog
}

// backend is a plan that decides whether or not its store answers.
type backend struct {
	*plan
	outages  *outages
	renewals chan struct{} // see maxRenewals; nil if the store is memory
	local    atomic.Pointer[localPlan]
}

// verdict is a decision, with what it was made from.
type verdict struct {
	Decision
	answer
	by       *plan         // the one that answered; nil if the request was let in without being counted
	loans    []receipt     // what the fallback has charged, for each rule: all, or after the store's decision only permits
	promised time.Duration // of a refusal by the fallback: how much of its wait the store has given
	storeErr error         // why the decision is Degraded
	inDoubt  error         // the store's own error, if it may have counted the request all the same
}

// take decides a request that has passed its check, and fills in a zero verdict.
func (b *backend) take(ctx context.Context, req *request, v *verdict, retry retry) error {
	if b.memory != nil {
		v.at, v.blocks = b.takeInMemory(req.owner, req.cost, req.Terms, v.outcomes[:])
		v.concludeBy(b.plan, req)
		return nil
	}
	if !b.enforces {
		// Shadow limits admit a caller that has left, which must not be a way past a block.
		later, cancel := outliving(ctx)
		defer cancel()
		if deadline, ok := ctx.Deadline(); ok {
			later, cancel = context.WithDeadline(later, deadline)
			defer cancel()
		}
		ctx = later
	}
	err := retry.failure
	if err == nil && b.localPlan().isWritingBack(req.owner) && b.refusesMeanwhile(req, v) {
		return nil
	}
	if err == nil {
		err = b.ask(ctx, req, v, retry.detached)
	}
	if err == nil || retry.storeOnly {
		return err
	}
	return b.degrade(ctx, req, v, err)
}

func (v *verdict) concludeBy(p *plan, req *request) {
	v.by = p
	v.conclude(p.rules, req.cost, v.outcomes[:], v.blocks.Wait())
}

// receipt returns what the verdict has charged to a rule's counter.
func (v *verdict) receipt(rule int) receipt {
	if v.Degraded {
		return v.loans[rule]
	}
	out := &v.outcomes[rule]
	return receipt{units: out.Charged, mark: Mark(out.Mark), until: v.at + out.ResetAfter.Microseconds()}
}

// refusesMeanwhile lets the fallback refuse a request that the store would decide on a count that is too low. It admits none.
func (b *backend) refusesMeanwhile(req *request, v *verdict) bool {
	local := b.localPlan()
	dryRun, refusal := *req, verdict{Decision: Decision{Degraded: true}, storeErr: errWritingBack}
	dryRun.DryRun = true
	refusal.loans, refusal.promised = local.decide(&dryRun, &refusal.answer)
	if refusal.concludeBy(local.plan, req); !refusal.Allowed {
		*v = refusal
	}
	return !refusal.Allowed
}

// ask lets the store decide.
func (b *backend) ask(ctx context.Context, req *request, v *verdict, detached bool) error {
	// Only the answer tells which permit was taken. Without it, a caller that left would leak one.
	if b.leases && (detached || callerError(ctx) == nil) {
		ctx = context.WithoutCancel(ctx)
	} else if detached {
		var cancel context.CancelFunc
		ctx, cancel = outliving(ctx)
		defer cancel()
	}
	var q query
	local := b.localPlan()
	local.begin(req.owner, &q)
	result, err := b.takeInStore(ctx, req, req.NoBan || q.refunding != 0)
	if local != nil {
		local.count(result.Replicas)
	}
	if err != nil {
		if !errors.Is(err, ErrUnavailable) {
			v.inDoubt, req.inDoubt = err, true
		}
		return err
	}
	if result.Source == SourceHealthy {
		b.logRecovery(ctx, req.logger)
	}
	if v.read(&result, allRules); result.Source != SourceCache { // That was recorded when the server said it.
		v.loans = local.record(&q, &v.answer, allRules, req.cost, memory.Answer{HasBlocks: true, Overrules: result.Source == SourceHealthy})
	}
	if v.loans != nil {
		b.undoIfOverfull(ctx, local, req.owner, v)
	}
	q.shorten(&v.answer)
	v.concludeBy(b.plan, req)
	return nil
}

// undoIfOverfull turns the store's admission into a refusal for lack of a permit. If the store fails the refund, its units stay spent.
func (b *backend) undoIfOverfull(ctx context.Context, local *localPlan, o memory.Owner, v *verdict) {
	full := local.overfull(o)
	if full < 0 {
		return
	}
	refunds := make([]receipt, len(b.rules))
	for i := range refunds {
		out := &v.outcomes[i]
		refunds[i], v.loans[i].units = receipt{units: -out.Charged, mark: Mark(out.Mark)}, -v.loans[i].units
		out.Used, out.Charged = out.Used-out.Charged, 0
	}
	local.adjustInMemory(o, v.loans)
	_ = b.adjust(ctx, o, refunds)
	v.loans, v.outcomes[full].Used, v.outcomes[full].Wait = nil, b.rules[full].Capacity, askAgainIn
}

// degrade answers a request whose store returned err.
func (b *backend) degrade(ctx context.Context, req *request, v *verdict, err error) error {
	// Hanging up must not be a way around the store, nor look like an outage.
	if gone := callerError(ctx); gone != nil {
		if b.enforces {
			return gone
		}
		v.Allowed, v.at, v.storeErr = true, time.Now().UnixMicro(), gone
		return nil
	}
	err = unavailable(err)
	backlog := errors.Is(err, ErrBacklog)
	if !backlog {
		b.logOutage(ctx, req.logger, err)
	}
	if (backlog || b.outages.mode == FailClosed) && b.enforces {
		return err
	}
	v.Degraded, v.storeErr = true, err
	if local := b.localPlan(); local != nil {
		local.failed()
		v.loans, v.promised = local.decide(req, &v.answer)
		v.concludeBy(local.plan, req)
	} else {
		v.Allowed, v.at = true, time.Now().UnixMicro()
	}
	return nil
}

// peek reads an owner's counters and blocks.
func (b *backend) peek(ctx context.Context, o memory.Owner, a *answer) error {
	if b.memory != nil {
		a.at, a.blocks = b.memory.Peek(o, a.outcomes[:])
		return nil
	}
	var q query
	local := b.localPlan()
	local.begin(o, &q)
	result, err := run(ctx, b.store.Peek, b.step(o))
	if err != nil {
		return blame(ctx, err)
	}
	a.read(&result, allRules)
	local.record(&q, a, allRules, 0, memory.Answer{IsRead: true, HasBlocks: true})
	return nil
}

// settle is [plan.adjust] for a ticket. Under FailLocal, changes that the store has missed are owed to it, and are no error.
func (b *backend) settle(ctx context.Context, o memory.Owner, changes []receipt, degraded bool) error {
	local := b.localPlan()
	if local == nil {
		return b.adjust(ctx, o, changes)
	}
	defer local.cutRefunds(changes).record(changes)
	if !slices.ContainsFunc(changes, func(c receipt) bool { return c.units != 0 }) {
		return nil
	}
	if local.mayAsk(changes, degraded) {
		var q query
		var a answer
		local.begin(o, &q)
		switch rules, err := b.adjustInStore(ctx, o, changes, &a); {
		case err == nil && local.isWritingBack(o): // This answer lacks the other replicas' units too, and would end the refusals.
			return nil
		case err == nil:
			local.record(&q, &a, rules, 0, memory.Answer{})
			return nil
		case !errors.Is(err, ErrUnavailable):
			local.settle(o, changes, false)
			return err
		}
	}
	local.settle(o, changes, true)
	return nil
}

// block holds in this process too, if the store fails.
func (b *backend) block(ctx context.Context, o memory.Owner, d time.Duration) error {
	var q query
	local, step := b.localPlan(), b.step(o)
	local.begin(o, &q)
	step.Block = d
	result, err := b.store.Block(ctx, step)
	if local != nil && (err == nil || callerError(ctx) == nil) {
		local.block(o, d)
	}
	if err != nil {
		return blame(ctx, err)
	}
	var a answer
	a.read(&result, 0)
	local.record(&q, &a, 0, 0, memory.Answer{HasBlocks: true})
	return nil
}

func (b *backend) reset(ctx context.Context, o memory.Owner) error {
	if local := b.localPlan(); local != nil && callerError(ctx) == nil {
		local.cancel(o)
		defer local.reset(o) // afterwards, when the store can no longer report what it had
	}
	if err := b.store.Reset(ctx, b.step(o)); err != nil {
		return blame(ctx, err)
	}
	return nil
}

// localPlan returns the plan that decides under [FailLocal]. It is nil in other modes, and if the store cannot fail.
func (b *backend) localPlan() *localPlan {
	f := b.outages.fallback
	if f == nil {
		return nil
	}
	local := b.local.Load()
	if replicas := f.Replicas(); local == nil || local.replicas != replicas {
		local = f.planFor(b.plan, replicas)
		b.local.Store(local)
	}
	return local
}

// callerError is ctx.Err, but does not wait for the timer of a deadline that
// has passed: a store's socket may have noticed first.
func callerError(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return nil
}

// outliving returns a context that ends 100 ms after ctx does.
func outliving(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(100*time.Millisecond, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// blame returns the caller's own error if its context has ended, and otherwise
// err as a failure of the store.
func blame(ctx context.Context, err error) error {
	if gone := callerError(ctx); gone != nil {
		return gone
	}
	return unavailable(err)
}

func unavailable(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

const (
	// A call whose reply is lost may have been counted, so it is repeated only this often.
	retryInDoubtEvery = 4 * time.Second

	// Under FailOpen and FailClosed, those who wait for a permit go on waiting for this much of an outage.
	permitPromise = 5500 * time.Millisecond
)

// retry is what a waiter's earlier tries mean for its next. It is zero for a first try.
type retry struct {
	// While failure is set, tries fail with it and are not sent. A try that the store may have
	// counted all the same sets it, or a slow store would charge the request at each further one.
	failure    error
	quietUntil time.Time // until then, no early try follows one that is in doubt
	detached   bool      // the answer is awaited for a moment after the caller's context ends
	promised   time.Time // when the store's RetryAfter ends, if it has given one for this cost
	storeOnly  bool      // if the store fails, no FailureMode decides
}

// promise is what the store last told a queue of waiters. While that holds, an outage must neither let
// a caller in nor end its wait. Under FailLocal the snapshot sees to that, but the other modes have none.
type promise struct {
	until        time.Time // when its RetryAfter ends
	cost         int64     // what it refused, which says nothing of a smaller cost
	full         bool      // it has had no permit left at some time since the last admission
	failingSince time.Time // when it began to fail the queue; zero once it decides again
}

// takePromise sets storeOnly for the next try. That holds for a permit early in an outage too,
// so that a hiccup does not end all those waits at once.
func (r *retry) takePromise(p promise, cost int64) {
	if cost >= p.cost && p.until.After(r.promised) {
		r.promised = p.until
	}
	r.storeOnly = time.Now().Before(r.promised) || p.full && (!p.isFailing() || time.Since(p.failingSince) < permitPromise)
}

func (p *promise) isFailing() bool { return !p.failingSince.IsZero() }

func (p *promise) noteFailure() {
	if !p.isFailing() {
		p.failingSince = time.Now()
	}
}

// A store that fails for the flapCount-th time without stableAfter in between is
// flapping, and has recovered only once it has worked for that long.
const (
	flapCount   = 3
	stableAfter = time.Minute
)

// outageLog logs when a store's outage starts and ends, and not each failure.
type outageLog struct {
	open atomic.Bool // an outage has been logged, and its end has not

	mu          sync.Mutex
	outages     int // since the store last worked for stableAfter
	lastFailure time.Time
}

// logFor returns where a request tells of outages. own is its AdmitOptions.Logger.
func (o *outages) logFor(own *slog.Logger) (*outageLog, *slog.Logger) {
	// Programs often call slog.SetDefault after they have made their limiters.
	if logger := cmp.Or(o.logger, slog.Default()); own == nil || own == logger {
		return &o.inConfig, logger
	}
	return &o.inOptions, own
}

func (b *backend) logOutage(ctx context.Context, own *slog.Logger, err error) {
	log, logger := b.outages.logFor(own)
	switch outages := log.noteFailure(); {
	case outages >= flapCount:
		logger.ErrorContext(ctx, "sluice: the store is unavailable again, and will count as recovered after a minute without a failure",
			"limiter", b.limiter, "mode", b.outages.mode.String(), "error", err)
	case outages > 0:
		logger.ErrorContext(ctx, "sluice: the store is unavailable", "limiter", b.limiter, "mode", b.outages.mode.String(), "error", err)
	}
}

func (b *backend) logRecovery(ctx context.Context, own *slog.Logger) {
	if log, logger := b.outages.logFor(own); log.open.Load() && log.noteSuccess() {
		logger.InfoContext(ctx, "sluice: the store has recovered", "limiter", b.limiter)
	}
}

func (o *outages) logDrop(reason error) {
	_, logger := o.logFor(nil)
	logger.Error("sluice: units that are owed to the store are being dropped, and will not be counted", "limiter", o.fallback.limiter, "reason", reason)
}

// noteFailure returns the number of the outage that starts, or 0 if one goes on.
func (o *outageLog) noteFailure() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	stable := time.Since(o.lastFailure) >= stableAfter
	if o.lastFailure = time.Now(); o.open.Swap(true) {
		return 0
	}
	if stable {
		o.outages = 0
	}
	o.outages++
	return o.outages
}

// noteSuccess reports whether it ends an outage.
func (o *outageLog) noteSuccess() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.outages >= flapCount && time.Since(o.lastFailure) < stableAfter {
		return false
	}
	return o.open.Swap(false)
}
