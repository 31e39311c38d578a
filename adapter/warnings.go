package adapter

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// Looking for mistakes in a set-up costs about as much as a decision, and a mistake
// shows in many requests. So the engine inspects its first ones, and then a sample.
const (
	inspectFirst = 32
	inspectOneIn = 64
)

// warnings keeps each kind of warning to one line in the log.
type warnings struct {
	inspections         atomic.Int32
	proxy, value, forks atomic.Bool
}

func (w *warnings) shouldInspect() bool {
	if w.inspections.Load() < inspectFirst {
		w.inspections.Add(1)
		return true
	}
	return rand.Uint32()%inspectOneIn == 0
}

// inspected is a request through which keyfuncs.Value can report a value that is no key.
type inspected struct {
	keyfuncs.Request
	report func(typeName string)
}

func (r *inspected) ReportValue(typeName string) { r.report(typeName) }

func (e *Engine[C]) warnOfValue(ctx context.Context) func(typeName string) {
	return func(typeName string) {
		if !e.warnings.value.Swap(true) {
			e.logger().WarnContext(ctx, "sluice: keyfuncs.Value found a value that cannot be a key, so the request is counted as if it had none; "+
				"store a string, a whole number (below 2^53, if it is a float) or a fmt.Stringer",
				"limiter", e.name, "type", typeName)
		}
	}
}

// warnOfProxy logs that a key or member looks like a proxy's and not a client's.
func (e *Engine[C]) warnOfProxy(x *Exchange, key, member string) {
	forwards := func(header string) bool { return len(x.Request.HeaderLines(header)) > 0 }
	if e.warnings.proxy.Load() || view.IsPublic(x.Request.Peer()) ||
		!slices.ContainsFunc([]string{"X-Forwarded-For", "Forwarded", "X-Real-Ip"}, forwards) {
		return
	}
	peer := e.peerKey(x.Request)
	if (hasPart(key, peer) || hasPart(member, peer)) && !e.warnings.proxy.Swap(true) {
		e.logger().WarnContext(x.Context, "sluice: counting by the address of what looks like a proxy, "+
			"so all its clients share one budget; use keyfuncs.ClientIP, with the proxy as Trusted and the header that it sends",
			"limiter", e.name, "key_missing", strings.HasPrefix(key, noKey), "as_member", !hasPart(key, peer))
	}
}

// hasPart reports whether key is peer, or was made of it by Join, FirstOf or
// the fallback for an empty key. A key function itself cannot be inspected.
func hasPart(key, peer string) bool {
	for part := range strings.SplitSeq(key, "|") {
		if prefix, ok := strings.CutSuffix(part, peer); ok && (prefix == "" || strings.HasSuffix(prefix, ":")) {
			return true
		}
	}
	return false
}

func (e *Engine[C]) warnOfForks(c C, x *Exchange, limiter *core.Limiter) {
	if limiter != nil && limiter.Traits().InMemory && e.cfg.Forked != nil && e.cfg.Forked(c) && !e.warnings.forks.Swap(true) {
		e.logger().WarnContext(x.Context, "sluice: the server runs as several processes (Prefork), and each gives a client the whole limit "+
			"from its own memory; keep the counters in Redis, with package redisstore", "limiter", limiter.Name())
	}
}
