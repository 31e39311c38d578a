package ginlimit

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(c *gin.Context) keyfuncs.Request { return request{view.HTTP{R: c.Request}, c} }

// KeyFunc makes a key function of one that reads Gin's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(*gin.Context) string) keyfuncs.Func {
	return func(r keyfuncs.Request) string {
		if native, ok := r.(request); ok {
			return key(native.c)
		}
		return ""
	}
}

type request struct {
	view.HTTP
	c *gin.Context
}

func (r request) Value(key any) any {
	if value, ok := r.c.Get(key); ok {
		return value
	}
	return r.HTTP.Value(key)
}

func (r request) Route() string { return cmp.Or(r.c.FullPath(), "/") }
