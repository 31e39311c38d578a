package adapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/holders"
	"github.com/sluice/sluice/keyfuncs"
)

// Config is what every adapter's Config has in common; package nethttp describes the
// fields. C is the framework's context. Every field is optional.
type Config[C any] struct {
	Key        keyfuncs.Func
	Member     keyfuncs.Func
	Skip       func(C) bool
	Cost       func(C) int64
	LimiterFor func(C) *core.Limiter
	Priority   func(C) int
	Count      func(status int) bool
	KeepTicket bool
	Headers    reply.Headers
	Logger     *slog.Logger

	// Forked reports whether the server runs as several processes. If it does, the
	// engine warns once of a limiter whose counters are in memory.
	Forked func(C) bool

	// Kept returns the request's value for [PassKey]. Without it, a request that a gate sheds stays
	// counted against the quotas further out.
	Kept func(C) any
}

// Exchange is a request and its reply, in terms that every framework can give.
type Exchange struct {
	Context context.Context
	Request keyfuncs.Request
	Header  reply.Header // the reply's

	// Writer is the reply's writer on net/http, and otherwise nil. The engine writes
	// nothing to it, but follows its Unwrap to the limiters further out.
	Writer http.ResponseWriter

	// ID is a number that no other running request has. By it, a gate or an InFlight limiter knows
	// a request that it meets again. It can be left 0 if Header is the reply's own http.Header.
	ID uint64

	// ReadTimeout is how long the server allows for reading a body that is still unread, and
	// otherwise 0. The request is not held for longer. On net/http, the engine finds it by itself.
	ReadTimeout time.Duration
}

// Engine is one mounted middleware or check. It is safe for concurrent use.
type Engine[C any] struct {
	cfg         Config[C]
	gate        *core.Gate // either this is set, or the limiter
	limiter     *core.Limiter
	rules       []core.Rule // the limiter's
	name        string      // in warnings
	ipKey       keyfuncs.Func
	peerKey     keyfuncs.Func // for the warning of a proxy, whatever the framework trusts
	needsTicket bool
	needsPass   bool
	isCheck     bool // so its handler has probably read the body
	refundsShed bool // a gate further in gives quotas back
	warnings    warnings
}

// New returns the engine of a middleware. It panics on an invalid policy or config.
func New[C any](policy core.Policy, cfg Config[C]) *Engine[C] {
	if gate, ok := policy.(*core.Gate); ok {
		return newForGate(gate, cfg)
	}
	limiter, err := core.Resolve(policy)
	if err != nil {
		panic(err)
	}
	if cfg.Priority != nil {
		panic(errors.New("sluice: a limit takes no Config.Priority, since it has no slots to hand out: set that on a Gate"))
	}
	const styles = reply.XRateLimit | reply.XRateLimitDelta | reply.IETF | reply.PerLimit | reply.Late
	if cfg.Headers != reply.NoHeaders && cfg.Headers&^styles != 0 {
		panic(fmt.Errorf("sluice: Config.Headers is %d, but must be NoHeaders alone, "+
			"or any of XRateLimit, XRateLimitDelta, IETF, PerLimit and Late", cfg.Headers))
	}
	usesTicket := cfg.KeepTicket || cfg.Count != nil
	return &Engine[C]{
		cfg: cfg, limiter: limiter, rules: limiter.Rules(), name: limiter.Name(), ipKey: keyfuncs.IP(), peerKey: newPeerKey(),
		needsTicket: usesTicket || cfg.Headers&reply.PerLimit != 0,
		needsPass:   usesTicket || cfg.Headers&reply.Late != 0,
		refundsShed: cfg.Kept != nil && cfg.Count == nil,
	}
}

// Admit is the middleware's step. It decides, waits out any delay, and sets the
// headers. With a refusal the handler must not run. Otherwise the Pass is nil, unless there is
// something to do around the handler: a permit or slot to free, a quota to give back, KeepTicket, Count or [reply.Late].
func (e *Engine[C]) Admit(c C, x *Exchange) (*Pass, *reply.Refusal) {
	return e.admit(c, x, new(reply.Refusal)) // Admit is inlined, so this lies on its caller's stack.
}

// admit fills in spare, if it needs a refusal.
func (e *Engine[C]) admit(c C, x *Exchange, spare *reply.Refusal) (*Pass, *reply.Refusal) {
	if e.cfg.Skip != nil && e.cfg.Skip(c) {
		return nil, nil
	}
	if e.gate != nil {
		return e.enter(c, x)
	}
	var v verdict
	key := e.identify(c, x, "", &v)
	if v.limiter.Traits().InFlight {
		v.holder = newHolder(holders.Of(v.limiter), x, key, v.member)
		v.earlier = v.holder.find()
	}
	cost := int64(1)
	if e.cfg.Cost != nil {
		cost = e.cfg.Cost(c)
	}
	switch {
	case !e.decide(x, key, cost, &v, spare):
		tellOuterLimiters(x.Writer, spare, false)
		return nil, spare
	case e.needsPass || v.Refund != nil || v.holdsPermits() || v.earlier != nil:
		return e.newPass(c, x, &v), nil
	}
	return nil, nil
}

// NewCheck returns the middleware's step as a function, for a handler that reads its key or
// cost from the body. An empty key means Config.Key. The check gives a ticket for every
// request that was decided, even a refused one. Under an InFlight limit, the handler must release it.
//
// NewCheck panics as [New] does, and on a gate, Cost, Count or [reply.Late], which need
// to be around the handler.
func NewCheck[C any](policy core.Policy, cfg Config[C]) func(c C, x *Exchange, key string, cost int64) (*core.Ticket, *reply.Refusal) {
	if _, ok := policy.(*core.Gate); ok {
		panic(errors.New("sluice: NewCheck takes no Gate, since it cannot see the handler end: use middleware, or call the gate's Enter"))
	}
	if cfg.Cost != nil || cfg.Count != nil {
		panic(errors.New("sluice: NewCheck takes no Config.Cost or Config.Count: pass the cost to the check, and settle its ticket"))
	}
	if cfg.Headers&reply.Late != 0 {
		panic(errors.New("sluice: NewCheck takes no reply.Late in Config.Headers, since it cannot see the reply go out: use middleware"))
	}
	cfg.KeepTicket, cfg.Kept = true, nil // A check cannot see whether its request is shed.
	e := New(policy, cfg)
	e.isCheck = true
	return func(c C, x *Exchange, key string, cost int64) (*core.Ticket, *reply.Refusal) {
		if cfg.Skip != nil && cfg.Skip(c) {
			return nil, nil
		}
		var v verdict
		var refusal reply.Refusal
		if e.decide(x, e.identify(c, x, key, &v), cost, &v, &refusal) {
			return v.Ticket, nil
		}
		tellOuterLimiters(x.Writer, &refusal, true)
		return v.Ticket, new(refusal)
	}
}

// verdict is a request's limiter, and what that said.
type verdict struct {
	limiter *core.Limiter
	member  string // if it is empty, Limiter.Member is not called
	holder  holder // only under InFlight
	earlier *Pass  // the one with which the request holds the limiter's permits already, if any
	core.Admission
}

func (v *verdict) holdsPermits() bool { return v.Ticket != nil && v.limiter.Traits().InFlight }

// explain adds to a refusal what kind of limit had no room.
func (e *Engine[C]) explain(v *verdict, refusal *reply.Refusal) {
	if v.Allowed || v.Blocked {
		return
	}
	rules := e.rules
	if v.limiter != e.limiter {
		rules = v.limiter.Rules()
	}
	// In an outage, a wait of over a second is the store's own. Otherwise only this replica's part may be used up.
	certain := !v.Degraded || v.RetryAfter > time.Second
	for i := range rules {
		if r := &rules[i]; r.Name == v.Name {
			if refusal.InFlight = r.InFlight; r.Location != nil && certain {
				refusal.Calendar = r.Kind
			}
		}
	}
}

// identify returns a request's key, and puts its limiter and member in v. A gate's request has neither.
func (e *Engine[C]) identify(c C, x *Exchange, key string, v *verdict) string {
	r, inspect := x.Request, e.warnings.shouldInspect()
	var seen *inspected
	if inspect && (e.cfg.Key != nil || e.cfg.Member != nil) {
		seen = &inspected{Request: r}
		r = seen
	}
	key = e.find(r, e.cfg.Key, key)
	if v.limiter = e.limiter; e.cfg.LimiterFor != nil {
		v.limiter = cmp.Or(e.cfg.LimiterFor(c), e.limiter)
	}
	if e.cfg.Member != nil || v.limiter != nil && v.limiter.Traits().NeedsMember {
		v.member = e.find(r, e.cfg.Member, "")
	}
	if inspect {
		if !e.warnOfValues(x.Context, seen, strings.HasPrefix(key, noKey) || strings.HasPrefix(v.member, noKey)) {
			e.warnOfProxy(x, key, v.member)
		}
		e.warnOfForks(c, x, v.limiter)
	}
	return key
}

// find returns a key or member: given if that is set, else read's result, else the client's address.
func (e *Engine[C]) find(r keyfuncs.Request, read keyfuncs.Func, given string) string {
	switch {
	case given != "":
	case read == nil:
		given = e.ipKey(r)
	default:
		given = read(r)
	}
	switch {
	case given == "":
		return noKey + e.ipKey(r)
	case given[0] == '!': // so that no client can spell another's noKey
		return "!" + given
	}
	return given
}

// noKey goes before the client's address, for a request that has no key.
const noKey = "!peer:"

// decide reports whether the request is admitted. If not, it fills in refusal.
func (e *Engine[C]) decide(x *Exchange, key string, cost int64, v *verdict, refusal *reply.Refusal) bool {
	opts := core.AdmitOptions{Ticket: e.needsTicket, Refund: e.refundsShed, Logger: e.cfg.Logger, MaxDelay: longestHold(x, !e.isCheck), Wait: true}
	if v.earlier != nil {
		opts.Holding = v.earlier.ticket
	}
	var err error
	if v.member == "" {
		v.Admission, err = v.limiter.Admit(x.Context, key, cost, opts)
	} else {
		v.Admission, err = v.limiter.Member(v.member).Admit(x.Context, key, cost, opts)
	}
	if err == nil && v.Allowed {
		if e.cfg.Headers&reply.Late == 0 {
			e.cfg.Headers.Write(x.Header, v.limiter, &v.Admission)
		}
		return true
	}

	decided := err == nil || v.Allowed // It may have been admitted, and left during its delay.
	*refusal = reply.Refusal{Decision: v.Decision, Status: statusOf(err, cost), Err: err}
	e.explain(v, refusal)
	refusal.Allowed = false
	forbidCaching(x.Header) // first, while there are fewer headers to look through
	// A cost that is too high has no headers of its own, but Write removes an outer limiter's.
	if decided || refusal.Status == http.StatusTooManyRequests {
		e.cfg.Headers.Write(x.Header, v.limiter, &v.Admission)
	}
	return false
}

func statusOf(err error, cost int64) int {
	switch {
	case err == nil, errors.Is(err, core.ErrCostTooHigh):
		return http.StatusTooManyRequests
	case cost < 0:
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// logger follows slog.SetDefault, which programs often call after routing.
func (e *Engine[C]) logger() *slog.Logger {
	if e.cfg.Logger != nil {
		return e.cfg.Logger
	}
	return slog.Default()
}
