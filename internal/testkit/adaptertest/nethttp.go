package adaptertest

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
)

// Stream is [Context.Stream] on net/http. Like many handlers, it asserts
// [http.Flusher] and does not follow Unwrap.
func Stream(w http.ResponseWriter, events <-chan string) error {
	for event := range events {
		if _, err := io.WriteString(w, event); err != nil {
			return err
		}
		w.(http.Flusher).Flush()
	}
	return nil
}

// Body is [Context.Body] on net/http.
func Body(r *http.Request) string {
	body, _ := io.ReadAll(r.Body) // a short body fails the test that reads it
	return string(body)
}

// Write is [Context.Write] on net/http.
func Write(w http.ResponseWriter, body string) error {
	_, err := io.WriteString(w, body)
	return err
}

// Proxy is [Context.Proxy] on net/http.
func Proxy(w http.ResponseWriter, r *http.Request, upstream string) error {
	target, err := url.Parse(upstream)
	if err == nil {
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}
	return err
}

// Reroute is [Context.Reroute] for a framework on net/http that has no way of its own.
func Reroute(w http.ResponseWriter, r *http.Request, path string) error {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	r = r.Clone(r.Context())
	r.URL.Path = path
	server.Handler.ServeHTTP(w, r)
	return nil
}
