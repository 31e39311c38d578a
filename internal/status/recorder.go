// Package status finds out which status a net/http handler sends, without
// taking away anything that its ResponseWriter can do.
package status

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
)

// Recorder holds the final status that passed through its Writer.
type Recorder struct {
	w    http.ResponseWriter
	code int
}

// Record returns a Recorder, and the writer to hand on in place of w.
func Record(w http.ResponseWriter) (*Recorder, http.ResponseWriter) {
	r := &Recorder{w: w}
	if _, ok := find[http.Hijacker](w); ok {
		return r, hijacker{writer{r}}
	}
	return r, pusher{writer{r}}
}

// Sent reports whether a final status has been sent.
func (r *Recorder) Sent() bool { return r.code != 0 }

// Status is the status sent, or the 200 that net/http sends by default. A
// hijacked connection without one is taken for an upgrade, 101.
func (r *Recorder) Status() int { return cmp.Or(r.code, http.StatusOK) }

func (r *Recorder) note(code int) { r.code = cmp.Or(r.code, code) }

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
type writer struct{ r *Recorder }

func (w writer) Unwrap() http.ResponseWriter { return w.r.w }

func (w writer) Header() http.Header { return w.r.w.Header() }

func (w writer) WriteHeader(code int) {
	if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
		w.r.note(code)
	}
	w.r.w.WriteHeader(code)
}

func (w writer) Write(p []byte) (int, error) {
	w.r.note(http.StatusOK)
	return w.r.w.Write(p)
}

func (w writer) WriteString(s string) (int, error) {
	w.r.note(http.StatusOK)
	return io.WriteString(w.r.w, s)
}

func (w writer) ReadFrom(src io.Reader) (int64, error) {
	n, err := io.Copy(w.r.w, src)
	if n > 0 { // with nothing to copy, no status is sent
		w.r.note(http.StatusOK)
	}
	return n, err
}

func (w writer) Flush() { _ = w.FlushError() }

func (w writer) FlushError() error {
	err := http.NewResponseController(w.r.w).Flush()
	if err == nil {
		w.r.note(http.StatusOK)
	}
	return err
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
		w.r.note(http.StatusSwitchingProtocols)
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
