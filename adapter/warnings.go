package adapter

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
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
	absentValue         atomic.Bool

	mu     sync.Mutex
	misses map[any]int // for each name that key functions have asked Value for: how many requests lacked it, or -1 once one had it
}

func (w *warnings) shouldInspect() bool {
	if w.inspections.Load() < inspectFirst {
		w.inspections.Add(1)
		return true
	}
	return rand.Uint32()%inspectOneIn == 0
}

// inspected is a request that notes what key functions ask of its values.
type inspected struct {
	keyfuncs.Request
	found     map[any]bool
	wrongType string
}

func (r *inspected) Value(name any) any {
	value := r.Request.Value(name)
	if reflect.ValueOf(name).Comparable() {
		if r.found == nil {
			r.found = map[any]bool{}
		}
		r.found[name] = value != nil
	}
	return value
}

func (r *inspected) ReportValue(typeName string) { r.wrongType = typeName }

// Anonymous requests lack a value too, so only a run of misses shows a mistake. It has to be longer
// where the key function has something else to go by, since it then expects them.
const (
	missesWithoutKey = 32
	missesWithKey    = 256

	maxNames = 16 // in case a key function makes its names from requests
)

// warnOfValues logs a value that cannot be a key, and one that no request has. It reports
// whether the request has no key for lack of such a value, which then explains all else.
func (e *Engine[C]) warnOfValues(ctx context.Context, r *inspected, keyMissing bool) (explained bool) {
	if r == nil {
		return false
	}
	if r.wrongType != "" && !e.warnings.value.Swap(true) {
		e.logger().WarnContext(ctx, "sluice: keyfuncs.Value found a value that cannot be a key, so the request is counted as if it had none; "+
			"store a string, a whole number (below 2^53, if it is a float) or a fmt.Stringer",
			"limiter", e.name, "type", r.wrongType)
	}
	for name, found := range r.found {
		misses := e.warnings.noteValue(name, found)
		if misses > 0 && !e.warnings.absentValue.Load() { // Every request is inspected until one has the value, or the warning is due.
			e.warnings.inspections.Store(min(e.warnings.inspections.Load(), inspectFirst-1))
		}
		explained = explained || keyMissing && misses > 0
		if (misses >= missesWithKey || keyMissing && misses >= missesWithoutKey) && !e.warnings.absentValue.Swap(true) {
			e.logger().WarnContext(ctx, "sluice: no request so far has had the value that keyfuncs.Value looks for; "+
				"unless all were anonymous, check its name, and that authentication runs before the limiter",
				"limiter", e.name, "value", describeName(name), "requests", misses)
		}
	}
	return explained
}

// noteValue returns how many requests have lacked the value, if none has had it.
func (w *warnings) noteValue(name any, found bool) (misses int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	misses, known := w.misses[name]
	if misses < 0 || !known && len(w.misses) >= maxNames {
		return 0
	}
	if w.misses == nil {
		w.misses = map[any]int{}
	}
	if misses++; found {
		misses = -1
	}
	w.misses[name] = misses
	return max(misses, 0)
}

func describeName(name any) string {
	if v := reflect.ValueOf(name); v.Kind() == reflect.String {
		return v.String()
	}
	return fmt.Sprintf("%T", name)
}

func newPeerKey() keyfuncs.Func { return keyfuncs.MustClientIP(keyfuncs.IPConfig{}) }

// warnOfProxy logs that a key or member looks like a proxy's and not a client's.
func (e *Engine[C]) warnOfProxy(x *Exchange, key, member string) {
	forwards := func(header string) bool { return len(x.Request.HeaderLines(header)) > 0 }
	if e.warnings.proxy.Load() || view.IsPublic(x.Request.Peer()) ||
		!slices.ContainsFunc([]string{"X-Forwarded-For", "Forwarded", "X-Real-Ip"}, forwards) {
		return
	}
	peer := e.peerKey(x.Request)
	if !hasPart(key, peer) && !hasPart(member, peer) {
		return
	}
	// If the proxy is trusted, a key that is its address was asked for. This comes last, since the framework has to be asked.
	if !x.Request.ProxiedClient().IsValid() && !e.warnings.proxy.Swap(true) {
		e.logger().WarnContext(x.Context, "sluice: counting by the address of what looks like a proxy, "+
			"so all its clients share one budget; tell Gin, Echo or Fiber to trust that proxy and no stranger, "+
			"or use keyfuncs.ClientIP, with the proxy as Trusted and the header that it sends",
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
