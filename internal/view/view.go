// Package view is what packages keyfuncs and adapter share of a request.
package view

import (
	"net/netip"
	"strings"

	"github.com/sluice/sluice/internal/forwarding"
)

// Sealed can only be implemented by embedding [Seal].
type Sealed interface{ hasHTTPBody() bool }

// HasHTTPBody reports whether r is a net/http request that has a body, or may have.
func HasHTTPBody(r Sealed) bool { return r.hasHTTPBody() }

// Seal makes the struct that embeds it [Sealed], and has defaults for what a
// framework may lack. It is public API, as adapter.RequestBase.
type Seal struct{}

func (Seal) hasHTTPBody() bool { return false }

// ProxiedClient is the zero Addr.
func (Seal) ProxiedClient() netip.Addr { return netip.Addr{} }

// Method is empty.
func (Seal) Method() string { return "" }

// Host is empty.
func (Seal) Host() string { return "" }

// Query is empty.
func (Seal) Query(string) string { return "" }

// Cookie is empty.
func (Seal) Cookie(string) string { return "" }

// Value is nil.
func (Seal) Value(any) any { return nil }

// Route is the root.
func (Seal) Route() string { return "/" }

// ReportValue does nothing.
func (Seal) ReportValue(string) {}

// IsPublic reports whether addr can be a host's on the internet.
func IsPublic(addr netip.Addr) bool {
	carrierNAT := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64}), 10)
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !carrierNAT.Contains(addr)
}

// ParsePeer reads an address with or without brackets and a port, as middleware that
// rewrites RemoteAddr leaves it. Anything else gives the zero Addr.
func ParsePeer(remoteAddr string) netip.Addr {
	if peer, err := netip.ParseAddrPort(remoteAddr); err == nil {
		return peer.Addr().Unmap()
	}
	if peer, err := netip.ParseAddr(remoteAddr); err == nil {
		return peer.Unmap()
	}
	return forwarding.ParseNode(strings.TrimSpace(remoteAddr))
}
