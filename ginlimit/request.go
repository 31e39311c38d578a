package ginlimit

import (
	"cmp"
	"net/http"
	"net/netip"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(c *gin.Context) keyfuncs.Request { return request{adapter.HTTPRequest{R: c.Request}, c} }

// KeyFunc makes a key function of one that reads Gin's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(*gin.Context) string) keyfuncs.Func {
	return adapter.KeyFunc(func(r request) string { return key(r.c) })
}

type request struct {
	adapter.HTTPRequest
	c *gin.Context
}

func (r request) ProxiedClient() netip.Addr {
	if !mayBeProxied(r.R) {
		return netip.Addr{}
	}
	probe := r.c.Copy() // Other goroutines may be reading the request of r.c.
	return adapter.AskFramework(r.R, func(asked *http.Request) string {
		probe.Request = asked
		return probe.ClientIP()
	})
}

// mayBeProxied spares direct requests the cost of ProxiedClient. Gin can be set to read any header, but only one that ends with an address.
func mayBeProxied(r *http.Request) bool {
	for name, lines := range r.Header {
		if name == "X-Forwarded-For" || len(lines) > 0 && endsLikeAnAddress(lines[len(lines)-1]) {
			return true
		}
	}
	return false
}

func endsLikeAnAddress(line string) bool {
	separators := 0
	for i := len(line) - 1; i >= 0 && line[i] != ',' && line[i] != ' '; i-- {
		switch c := line[i]; {
		case c == '.' || c == ':':
			separators++
		case c-'0' > 9 && c-'a' > 5 && c-'A' > 5:
			return false
		}
	}
	return separators >= 2
}

func (r request) Value(key any) any {
	if value, ok := r.stored(key); ok {
		return value
	}
	return r.HTTPRequest.Value(key)
}

// stored is c.Get, which takes any key from Gin 1.11 on, and before that only strings.
func (r request) stored(key any) (any, bool) {
	if c, ok := any(r.c).(interface{ Get(any) (any, bool) }); ok {
		return c.Get(key)
	}
	if name, ok := key.(string); ok {
		return r.c.Get(name)
	}
	return nil, false
}

func (r request) Route() string { return cmp.Or(r.c.FullPath(), "/") }
