// Package view is how key functions see a request, whichever framework
// received it.
package view

import "net/netip"

// Sealed can only be implemented inside this module, by embedding [Seal].
type Sealed interface{ sealed() }

// Seal makes the struct that embeds it [Sealed].
type Seal struct{}

func (Seal) sealed() {}

// Source is what every adapter's keyfuncs.Request offers to this module beyond
// its public methods.
type Source interface {
	// Route is the matched pattern or, before a match, the mount point.
	Route() string
	// HeaderLines returns every line of a header, in order. The name is in
	// canonical form. The lines are only valid during the request.
	HeaderLines(name string) []string
	// Proxied reports, cheaply, whether there is an X-Forwarded-For header.
	Proxied() bool
	// RemoteAddr is the peer as text, where the framework already holds it so,
	// which lets a key be cut from it without an allocation. Otherwise "", which
	// also says that the lines of HeaderLines lie in a buffer that is reused.
	RemoteAddr() string
}

// ParsePeer reads an address with or without a port, as middleware that
// rewrites RemoteAddr leaves it. Anything else gives the zero Addr.
func ParsePeer(remoteAddr string) netip.Addr {
	if peer, err := netip.ParseAddrPort(remoteAddr); err == nil {
		return peer.Addr().Unmap()
	}
	peer, _ := netip.ParseAddr(remoteAddr)
	return peer.Unmap()
}
