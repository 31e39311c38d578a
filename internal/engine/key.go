package engine

import (
	"strings"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// identify returns a request's key or member: given, else what find finds.
func (e *Engine[C]) identify(x *Exchange, find keyfuncs.Func, given string) string {
	key := given
	switch {
	case given != "":
	case find == nil:
		key = e.peerKey(x.Request)
	default:
		key = find(x.Request)
	}
	switch {
	case key == "":
		key = "!peer:" + e.peerKey(x.Request)
	case key[0] == '!': // so that no client can spell another's !peer: key
		key = "!" + key
	}
	if !e.warned.Load() && x.Request.(view.Source).Proxied() {
		e.warnOfProxy(x, key)
	}
	return key
}

// warnOfProxy logs, once, that key looks like a proxy's and not a client's.
func (e *Engine[C]) warnOfProxy(x *Exchange, key string) {
	peer := x.Request.Peer()
	local := peer.IsPrivate() || peer.IsLoopback() || !peer.IsValid()
	if local && hasPart(key, e.peerKey(x.Request)) && e.warned.CompareAndSwap(false, true) {
		e.logger().WarnContext(x.Context, "sluice: counting by the address of what looks like a proxy, "+
			"so all its clients share one budget; use keyfuncs.ClientIP, with the proxy as Trusted and the header that it sends",
			"limiter", e.limiter.Name(), "key_missing", strings.HasPrefix(key, "!peer:"))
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
