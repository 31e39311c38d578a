package keyfuncs

import (
	"net/netip"

	"github.com/sluice/sluice/internal/view"
)

// Func returns the key that a request is counted against, or "" if the request
// has no such key. It is called from many goroutines at once. The request may be
// wrapped, so never assert its type: an adapter's KeyFunc gives the framework's own.
type Func func(Request) string

// Request is what a [Func] sees of a request, the same in every framework.
// Each adapter's Request function makes one. So that it can gain methods, a new
// implementation must embed adapter.RequestBase or another Request. It is only valid until the handler returns.
type Request interface {
	view.Sealed

	// Method is the request's method, such as "GET".
	Method() string
	// Host is the Host header in lower case, with its port if it has one.
	Host() string
	// Peer is the other end of the connection, or the zero Addr where that has
	// no IP address, as on a Unix socket.
	Peer() netip.Addr
	// ProxiedClient is the client's address as reported by a proxy that the framework was told
	// to trust. It is the zero Addr if the peer is no such proxy, or names no client.
	ProxiedClient() netip.Addr
	// Header is the first line of a header. The name's case does not matter.
	Header(name string) string
	// Query is the first value of a query parameter.
	Query(name string) string
	// Cookie is the value of the first cookie of that name.
	Cookie(name string) string
	// Value is what earlier middleware stored under key, or nil: with c.Set in
	// Gin and Echo, with c.Locals in Fiber, or in the request's context.
	Value(key any) any
	// ReportValue tells the middleware that what Value returned cannot be a key, and
	// names its type. The middleware logs that once.
	ReportValue(typeName string)
	// Route is the matched pattern or, before a match, the mount point.
	Route() string
	// HeaderLines is every line of a header, in order, without trailers. The lines may lie
	// in a buffer that the server reuses, so copy what you keep or return as a key.
	HeaderLines(name string) []string
}
