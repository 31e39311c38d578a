package keyfuncs

import (
	"fmt"
	"math"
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
func Route() Func { return func(r Request) string { return r.Route() } }

// Value keys by what earlier middleware stored under key (see [Request.Value]): a
// string, a []byte, a whole number, a [fmt.Stringer], or a pointer to one of these.
// A float64 must be below 2^53, since above that it may stand for several ids.
// Anything else is no key, and middleware logs its type once.
func Value(key any) Func {
	return func(r Request) string {
		value := r.Value(key)
		text, ok := textOf(reflect.ValueOf(value))
		if !ok {
			r.ReportValue(reflect.TypeOf(value).String())
		}
		return text
	}
}

// textOf returns false for a value that cannot be a key. Nil gives an empty key and true.
func textOf(v reflect.Value) (string, bool) {
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return "", true
	}
	if s, ok := reflect.TypeAssert[fmt.Stringer](v); ok {
		return s.String(), true
	}
	switch {
	case v.Kind() == reflect.Pointer:
		return textOf(v.Elem())
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return string(v.Bytes()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat() && v.Float() == math.Trunc(v.Float()) && math.Abs(v.Float()) < exactBelow(v.Kind()): // as JSON gives a number
		return strconv.FormatInt(int64(v.Float()), 10), true
	}
	return "", false
}

func exactBelow(float reflect.Kind) float64 {
	if float == reflect.Float32 {
		return 1 << 24
	}
	return 1 << 53
}

// Global gives everybody one budget, under the key "global".
func Global() Func { return func(Request) string { return "global" } }
