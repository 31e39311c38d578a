// Package engine is the one middleware behind the four adapters: skip, key,
// cost, decide, wait, tell and count. An adapter only translates.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/sleep"
	"github.com/sluice/sluice/keyfuncs"
)

// Config is an adapter's Config without OnRefused. C is the framework's context.
type Config[C any] struct {
	Key        keyfuncs.Func
	Member     keyfuncs.Func
	Skip       func(C) bool
	Cost       func(C) int64
	LimiterFor func(C) *core.Limiter
	Count      func(status int) bool
	KeepTicket bool
	Headers    reply.Headers
	Logger     *slog.Logger
}

// Exchange is a request and its reply, in terms that every framework can give.
type Exchange struct {
	Context context.Context
	Request keyfuncs.Request
	Header  reply.Header
}

// Engine is one mounted middleware or check.
type Engine[C any] struct {
	cfg     Config[C]
	limiter *core.Limiter
	peerKey keyfuncs.Func
	warned  atomic.Bool
}

// New returns the engine of a middleware. It panics on a bad policy or config.
func New[C any](policy core.Policy, cfg Config[C]) *Engine[C] {
	limiter, err := core.Resolve(policy)
	if err != nil {
		panic(err)
	}
	const styles = reply.XRateLimit | reply.XRateLimitDelta | reply.IETF | reply.PerLimit
	if cfg.Headers != reply.NoHeaders && cfg.Headers&^styles != 0 {
		panic(fmt.Errorf("sluice: Config.Headers is %d, but must be NoHeaders alone, or any of XRateLimit, XRateLimitDelta, IETF and PerLimit", cfg.Headers))
	}
	return &Engine[C]{cfg: cfg, limiter: limiter, peerKey: keyfuncs.IP()}
}

// NewCheck returns the engine of a check, which always gives a ticket.
func NewCheck[C any](policy core.Policy, cfg Config[C]) *Engine[C] {
	if cfg.Cost != nil || cfg.Count != nil {
		panic(errors.New("sluice: NewCheck takes no Config.Cost or Config.Count: pass the cost to the check, and settle its ticket"))
	}
	cfg.KeepTicket = true
	return New(policy, cfg)
}

// Admit is the middleware's step. It sets the headers and waits out any delay.
// With a refusal the handler must not run. The ticket may be nil unless
// KeepTicket or Count needs one.
func (e *Engine[C]) Admit(c C, x *Exchange) (*core.Ticket, *reply.Refusal) {
	if e.cfg.Skip != nil && e.cfg.Skip(c) {
		return nil, nil
	}
	key, cost := e.identify(x, e.cfg.Key, ""), int64(1)
	if e.cfg.Cost != nil {
		cost = e.cfg.Cost(c)
	}
	return e.decide(c, x, key, cost)
}

// Check is Admit with a handler's own key and cost.
func (e *Engine[C]) Check(c C, x *Exchange, key string, cost int64) (*core.Ticket, *reply.Refusal) {
	if e.cfg.Skip != nil && e.cfg.Skip(c) {
		return nil, nil
	}
	return e.decide(c, x, e.identify(x, e.cfg.Key, key), cost)
}

func (e *Engine[C]) decide(c C, x *Exchange, key string, cost int64) (*core.Ticket, *reply.Refusal) {
	limiter := e.limiter
	if e.cfg.LimiterFor != nil {
		limiter = cmp.Or(e.cfg.LimiterFor(c), limiter)
	}
	if e.cfg.Member != nil || limiter.NeedsMember() {
		limiter = limiter.Member(e.identify(x, e.cfg.Member, ""))
	}
	a, err := limiter.Admit(x.Context, key, cost, core.AdmitOptions{
		Ticket: e.cfg.KeepTicket || e.cfg.Count != nil || e.cfg.Headers&reply.PerLimit != 0,
		Logger: e.logger(),
	})
	if err == nil {
		// A place in the queue stays spent if its client leaves, or leaving
		// would be a way to try for free.
		if a.Delay > 0 {
			err = sleep.For(x.Context, a.Delay)
		}
		e.cfg.Headers.Write(x.Header, limiter, &a)
	}
	if err == nil && a.Allowed {
		return a.Ticket, nil
	}
	refusal := &reply.Refusal{Decision: a.Decision, Status: http.StatusServiceUnavailable, Err: err}
	refusal.Allowed = false
	switch {
	case err == nil:
		refusal.Status = http.StatusTooManyRequests
	case errors.Is(err, core.ErrCostTooHigh):
		refusal.Status = http.StatusTooManyRequests
		e.cfg.Headers.Write(x.Header, limiter, &a) // withdraws an outer limiter's
	case cost < 0:
		refusal.Status = http.StatusBadRequest
	}
	return a.Ticket, refusal
}

// Count applies Config.Count once the handler has returned. ctx is the
// Exchange's. An adapter does not get here after a panic, which thus counts.
func (e *Engine[C]) Count(ctx context.Context, t *core.Ticket, status int) {
	if !ClientLeft(ctx) && !t.Settled() && !e.cfg.Count(status) {
		_ = t.Settle(ctx, 0) // if the store fails, the request stays counted
	}
}

// ClientLeft tells a hang-up, which must not decide what a client is charged,
// from a deadline that the server set itself.
func ClientLeft(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

// logger follows slog.SetDefault, which programs often call after routing.
func (e *Engine[C]) logger() *slog.Logger {
	if e.cfg.Logger != nil {
		return e.cfg.Logger
	}
	return slog.Default()
}
