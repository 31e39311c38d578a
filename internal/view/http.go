package view

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"
)

// HTTP is the view of a net/http request. Gin and Echo build on it. It is one
// pointer wide, so that putting it in an interface allocates nothing. It is public
// API, as adapter.HTTPRequest.
type HTTP struct{ R *http.Request }

func (v HTTP) hasHTTPBody() bool { return v.R.ContentLength != 0 }

// Method is the request's method.
func (v HTTP) Method() string { return v.R.Method }

// Host is the Host header in lower case.
func (v HTTP) Host() string { return strings.ToLower(v.R.Host) }

// Peer is the other end of the connection.
func (v HTTP) Peer() netip.Addr { return ParsePeer(v.R.RemoteAddr) }

// ProxiedClient is the zero Addr, since net/http has no trusted proxies.
func (HTTP) ProxiedClient() netip.Addr { return netip.Addr{} }

// Header is the first line of a header.
func (v HTTP) Header(name string) string {
	// net/http moves Host out of the header map; Fiber leaves it there.
	if strings.EqualFold(name, "Host") {
		return v.R.Host
	}
	return v.R.Header.Get(name)
}

// Query is the first value of a query parameter.
func (v HTTP) Query(name string) string { return v.R.URL.Query().Get(name) }

// Cookie is the value of the first cookie of that name.
func (v HTTP) Cookie(name string) string {
	cookie, err := v.R.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// Value is a value of the request's context.
func (v HTTP) Value(key any) any { return v.R.Context().Value(key) }

// ReportValue does nothing.
func (HTTP) ReportValue(string) {}

// Route is the matched pattern, or "/" before a match.
func (v HTTP) Route() string { return cmp.Or(v.R.Pattern, "/") }

// HeaderLines is every line of a header.
func (v HTTP) HeaderLines(name string) []string { return v.R.Header.Values(name) }
