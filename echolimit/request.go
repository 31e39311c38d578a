package echolimit

import (
	"cmp"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(c echo.Context) keyfuncs.Request { return request{view.HTTP{R: c.Request()}, c} }

// KeyFunc makes a key function of one that reads Echo's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(echo.Context) string) keyfuncs.Func {
	return func(r keyfuncs.Request) string {
		if native, ok := r.(request); ok {
			return key(native.c)
		}
		return ""
	}
}

type request struct {
	view.HTTP
	c echo.Context
}

func (r request) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := r.c.Get(name); value != nil {
			return value
		}
	}
	return r.HTTP.Value(key)
}

func (r request) Route() string { return cmp.Or(r.c.Path(), "/") }
