package keyfuncs

import (
	"fmt"
	"net/textproto"
	"reflect"
	"strconv"
	"strings"
)

// Header keys by the first line of a header, which the client chooses. It
// panics if name cannot be a header's.
func Header(name string) Func {
	name = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))
	if !isToken(name) {
		panic(fmt.Errorf("sluice: keyfuncs.Header: %q is not a header's name", name))
	}
	return func(r Request) string { return r.Header(name) }
}

// Query keys by a query parameter, which the client chooses.
func Query(name string) Func { return func(r Request) string { return r.Query(name) } }

// Cookie keys by a cookie, which the client chooses.
func Cookie(name string) Func { return func(r Request) string { return r.Cookie(name) } }

// BearerToken keys by the token in "Authorization: Bearer token", however the
// scheme is spelled and spaced. It does not check the token.
func BearerToken() Func {
	return func(r Request) string {
		const scheme = "bearer"
		value := strings.TrimSpace(r.Header("Authorization"))
		if strings.IndexAny(value, " \t") != len(scheme) || !strings.EqualFold(value[:len(scheme)], scheme) {
			return ""
		}
		return strings.TrimSpace(value[len(scheme):])
	}
}

// Route keys by the matched pattern, such as "/users/{id}", never by the raw
// path. Where the framework has not matched yet (around a ServeMux, in Fiber's
// Use) it is the mount point, "/" at the root.
func Route() Func { return func(r Request) string { return source(r).Route() } }

// Value keys by what earlier middleware stored under key (see [Request.Value]):
// a string, an integer or a [fmt.Stringer]. Anything else is no key.
func Value(key any) Func { return func(r Request) string { return text(r.Value(key)) } }

func text(value any) string {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return ""
	}
	if s, ok := value.(fmt.Stringer); ok {
		return s.String()
	}
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	}
	return ""
}

// Global gives everybody one budget, under the key "global".
func Global() Func { return func(Request) string { return "global" } }
