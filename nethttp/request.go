package nethttp

import (
	"net/http"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
func Request(r *http.Request) keyfuncs.Request { return adapter.HTTPRequest{R: r} }

// KeyFunc makes a key function of one that reads the http.Request. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(*http.Request) string) keyfuncs.Func {
	return adapter.KeyFunc(func(r adapter.HTTPRequest) string { return key(r.R) })
}
