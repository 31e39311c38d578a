package echolimit

import (
	"cmp"
	"net/netip"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(c echo.Context) keyfuncs.Request { return request{adapter.HTTPRequest{R: c.Request()}, c} }

// KeyFunc makes a key function of one that reads Echo's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(echo.Context) string) keyfuncs.Func {
	return adapter.KeyFunc(func(r request) string { return key(r.c) })
}

type request struct {
	adapter.HTTPRequest
	c echo.Context
}

func (r request) ProxiedClient() netip.Addr {
	if extract := extractorOf(r.c); extract != nil {
		return adapter.AskFramework(r.R, extract)
	}
	return netip.Addr{}
}

// extractorOf is nil for an app that has none. That trusts no proxy or, in older versions of Echo, anybody.
func extractorOf(c echo.Context) echo.IPExtractor {
	if e := c.Echo(); e != nil {
		return e.IPExtractor
	}
	return nil
}

func (r request) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := r.c.Get(name); value != nil {
			return value
		}
	}
	return r.HTTPRequest.Value(key)
}

func (r request) Route() string { return cmp.Or(r.c.Path(), "/") }
