package nethttp

import (
	"net/http"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(r *http.Request) keyfuncs.Request { return view.HTTP{R: r} }

// KeyFunc makes a key function of one that reads the http.Request. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(*http.Request) string) keyfuncs.Func {
	return func(r keyfuncs.Request) string {
		if native, ok := r.(view.HTTP); ok {
			return key(native.R)
		}
		return ""
	}
}
