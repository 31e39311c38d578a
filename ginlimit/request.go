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
	if !mayBeProxied(r.c) {
		return netip.Addr{}
	}
	probe := r.c.Copy() // Other goroutines may be reading the request of r.c.
	return adapter.AskFramework(r.R, func(asked *http.Request) string {
		probe.Request = asked
		return probe.ClientIP()
	})
}

// mayBeProxied spares most direct requests the cost of ProxiedClient. Gin can be set to read any header, so it has to be asked.
func mayBeProxied(c *gin.Context) bool {
	return len(c.Request.Header["X-Forwarded-For"]) > 0 || c.ClientIP() != c.RemoteIP()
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
