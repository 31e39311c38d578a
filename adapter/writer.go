package adapter

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// WithStatus calls write with a writer whose status is the given one, and not 200, unless
// write sets another. It is for a Config.OnRefused that writes only a body, or nothing.
// If write returns an error, WithStatus sends nothing itself, and returns it.
func WithStatus(w http.ResponseWriter, status int, write func(http.ResponseWriter) error) error {
	watcher := &watcher{w: w, implied: status}
	err := write(watch(watcher))
	if err == nil {
		watcher.imply()
	}
	return err
}

// watcher notices when a reply's header goes out, without taking away anything that
// its ResponseWriter can do.
type watcher struct {
	w              http.ResponseWriter
	implied        int   // the status of a reply that sets none
	pass           *Pass // nil for a refusal
	sent, hijacked bool
}

func watch(r *watcher) http.ResponseWriter {
	if canHijack(r.w) {
		return hijacker{writer{r}}
	}
	return pusher{writer{r}}
}

func canHijack(w http.ResponseWriter) bool {
	_, ok := find[http.Hijacker](w)
	return ok
}

func (r *watcher) sending(status int) {
	if r.sent = true; r.pass != nil {
		r.pass.Sending(status)
	}
}

// imply is called before anything that would send the header by itself.
func (r *watcher) imply() {
	if r.sent {
		return
	}
	if r.sending(r.implied); r.implied != http.StatusOK {
		r.w.WriteHeader(r.implied)
	}
}

// find follows Unwrap to a T, as http.ResponseController does.
func find[T any](w http.ResponseWriter) (T, bool) {
	for {
		found, ok := w.(T)
		wrapper, wraps := w.(interface{ Unwrap() http.ResponseWriter })
		if ok || !wraps {
			return found, ok
		}
		w = wrapper.Unwrap()
	}
}

// writer has the optional methods that HTTP/1 and HTTP/2 share, since many
// handlers assert them and do not follow Unwrap.
type writer struct{ r *watcher }

func (w writer) watcherOf() *watcher { return w.r }

func (w writer) Unwrap() http.ResponseWriter { return w.r.w }

func (w writer) Header() http.Header {
	if w.r.hijacked && w.r.pass != nil {
		w.r.pass.rewriteHeaders()
	}
	return w.r.w.Header()
}

func (w writer) WriteHeader(code int) {
	if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
		w.r.sending(code)
	}
	w.r.w.WriteHeader(code)
}

func (w writer) Write(p []byte) (int, error) {
	w.r.imply()
	return w.r.w.Write(p)
}

func (w writer) WriteString(s string) (int, error) {
	w.r.imply()
	return io.WriteString(w.r.w, s)
}

func (w writer) ReadFrom(src io.Reader) (n int64, err error) {
	if !w.r.sent {
		// With nothing to copy no status is sent, so the first bytes go through Write.
		const first = 512 // as many as net/http looks at for a content type
		if n, err = io.Copy(struct{ io.Writer }{w}, io.LimitReader(src, first)); err != nil || n < first {
			return n, err
		}
	}
	rest, err := io.Copy(w.r.w, src)
	return n + rest, err
}

func (w writer) Flush() { _ = w.FlushError() }

func (w writer) FlushError() error {
	_, flusher := find[http.Flusher](w.r.w)
	if _, flushesWithError := find[interface{ FlushError() error }](w.r.w); flusher || flushesWithError {
		w.r.imply()
	}
	return http.NewResponseController(w.r.w).Flush()
}

// CloseNotify is deprecated in net/http, but Gin's Stream panics without it.
func (w writer) CloseNotify() <-chan bool {
	if notifier, ok := find[interface{ CloseNotify() <-chan bool }](w.r.w); ok {
		return notifier.CloseNotify()
	}
	return nil
}

type hijacker struct{ writer }

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.r.w).Hijack()
	if err == nil {
		w.r.sending(http.StatusSwitchingProtocols)
		if w.r.hijacked = true; w.r.pass != nil {
			conn = w.r.pass.takeOver(conn)
		}
	}
	return conn, rw, err
}

type pusher struct{ writer }

func (w pusher) Push(target string, opts *http.PushOptions) error {
	if p, ok := find[http.Pusher](w.r.w); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}
