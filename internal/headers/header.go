// Package headers says what becomes of rate-limit headers when several limiters write to one
// reply. Package reply follows it before a handler runs, and package adapter under reply.Late.
package headers

import (
	"net/http"
	"strings"
)

// Header is reply.Header.
type Header interface {
	Get(name string) string
	Set(name, value string)
	Del(name string)
}

// Get returns all of a name's lines as one list.
func Get(from Header, name string) string {
	if h, ok := from.(http.Header); ok { // whose Get gives only the first line
		return strings.Join(h[name], ", ")
	}
	return from.Get(name)
}

// Replace leaves a name one line, or none if value is empty. In fasthttp, Set would
// change only one of several.
func Replace(h Header, name, value string) {
	if h.Del(name); value != "" {
		h.Set(name, value)
	}
}
