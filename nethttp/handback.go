package nethttp

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// serveInContext serves a copy of r that has the context ctx, and then hands back to r what the
// handler changed in the copy. The server and outer middleware know only r: the server removes
// an upload's temporary files through r.MultipartForm, and a tracer reads r.Pattern.
func serveInContext(ctx context.Context, next http.Handler, w http.ResponseWriter, r *http.Request) {
	if r.Trailer == nil && len(r.TransferEncoding) > 0 {
		r.Trailer = http.Header{} // The body puts trailers into r, so the copy must share the map.
	}
	passed := r.WithContext(ctx)
	before := *passed
	defer handBack(r, &before, passed)
	next.ServeHTTP(w, passed)
}

// handBack writes only the fields that have changed, since other goroutines may be reading the rest of r.
func handBack(r, before, after *http.Request) {
	if after.Context() != before.Context() { // The handler has overwritten the whole request.
		*r = *after
		return
	}
	update(&r.Method, before.Method, after.Method)
	update(&r.URL, before.URL, after.URL)
	update(&r.Proto, before.Proto, after.Proto)
	update(&r.ProtoMajor, before.ProtoMajor, after.ProtoMajor)
	update(&r.ProtoMinor, before.ProtoMinor, after.ProtoMinor)
	update(&r.ContentLength, before.ContentLength, after.ContentLength)
	update(&r.Close, before.Close, after.Close)
	update(&r.Host, before.Host, after.Host)
	update(&r.MultipartForm, before.MultipartForm, after.MultipartForm)
	update(&r.RemoteAddr, before.RemoteAddr, after.RemoteAddr)
	update(&r.RequestURI, before.RequestURI, after.RequestURI)
	update(&r.TLS, before.TLS, after.TLS)
	updateMap(&r.Header, before.Header, after.Header)
	updateMap(&r.Form, before.Form, after.Form)
	updateMap(&r.PostForm, before.PostForm, after.PostForm)
	updateMap(&r.Trailer, before.Trailer, after.Trailer)
	if !slices.Equal(before.TransferEncoding, after.TransferEncoding) {
		r.TransferEncoding = after.TransferEncoding
	}
	// Reflection is slow for a struct, and most requests have this one.
	if before.Body != http.NoBody && !reflect.ValueOf(before.Body).Comparable() || before.Body != after.Body {
		r.Body = after.Body
	}
	if before.Pattern != after.Pattern {
		r.Pattern = after.Pattern
		handBackPathValues(r, after)
	}
}

func update[T comparable](field *T, before, after T) {
	if before != after {
		*field = after
	}
}

// updateMap looks only for a map that was replaced. Changes within one are shared already.
func updateMap[M ~map[string][]string](field *M, before, after M) {
	if before == nil && after == nil {
		return
	}
	if reflect.ValueOf(before).Pointer() != reflect.ValueOf(after).Pointer() {
		*field = after
	}
}

// handBackPathValues takes the names from the pattern, since a request cannot list its path values.
// ServeMux writes them as {name} or {name...}, and chi also as {name:regexp} or a final *.
func handBackPathValues(r, after *http.Request) {
	copyValue := func(name string) {
		if value := after.PathValue(name); value != r.PathValue(name) {
			r.SetPathValue(name, value)
		}
	}
	for part := range strings.SplitSeq(after.Pattern, "{") {
		if end := strings.IndexAny(part, "}:"); end > 0 {
			copyValue(strings.TrimSuffix(part[:end], "..."))
		}
	}
	copyValue("*")
}
