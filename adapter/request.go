package adapter

import (
	"net/netip"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// HTTPRequest is the [keyfuncs.Request] of an *http.Request, which is its field R.
// Its Route is the request's Pattern, and its Value reads the request's context.
type HTTPRequest = view.HTTP

// RequestBase must be embedded in any other [keyfuncs.Request]. You write Peer, Header and
// HeaderLines. It has empty defaults for the other methods, and will have one for any
// that the interface gains, so that your type keeps compiling.
type RequestBase = view.Seal

// ParsePeer reads an address with or without a port, for a request's Peer. Anything
// else, such as the name of a Unix socket, gives the zero Addr.
func ParsePeer(remoteAddr string) netip.Addr { return view.ParsePeer(remoteAddr) }

// KeyFunc makes a key function of one that reads an adapter's own request type R.
// Under another adapter it finds no key. Use it in place of a type assertion, since
// the engine may pass a key function a wrapper around the request.
func KeyFunc[R keyfuncs.Request](key func(R) string) keyfuncs.Func {
	return func(r keyfuncs.Request) string {
		if wrapper, ok := r.(*inspected); ok {
			r = wrapper.Request
		}
		if own, ok := r.(R); ok {
			return key(own)
		}
		return ""
	}
}
