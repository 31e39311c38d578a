package adaptertest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience only ends a test that would hang.
const patience = 30 * time.Second

// client talks to one running app, over one connection unless it needs more.
type client struct {
	t    *testing.T
	addr net.Addr
	http *http.Client
}

// serve runs handler at "/" behind middleware.
func (s suite) serve(t *testing.T, handler Handler, use ...Middleware) *client {
	return s.start(t, listen(t), oneRoute(handler, use...))
}

func oneRoute(handler Handler, use ...Middleware) App {
	return App{Use: use, Routes: []Route{{Path: "/", Handler: handler}}}
}

func (s suite) start(t *testing.T, ln net.Listener, app App) *client {
	server, stopped := s.Build(app), make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(ln) // ends with an error when it is closed
	}()
	addr := ln.Addr()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, addr.Network(), addr.String())
	}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		assert.NoError(t, server.Close())
		ln.Close()
		receive(t, stopped)
	})
	return &client{t: t, addr: addr, http: &http.Client{Transport: transport, Timeout: patience}}
}

func listen(t *testing.T) net.Listener {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return ln
}

func listenUnix(t *testing.T) net.Listener {
	dir, err := os.MkdirTemp("", "sluice") // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	ln, err := net.Listen("unix", filepath.Join(dir, "s"))
	require.NoError(t, err)
	return ln
}

// listenAs listens on loopback, but reports every connection as peer's.
func listenAs(t *testing.T, peer string) net.Listener {
	return peerListener{listen(t), net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(peer), 50001))}
}

type peerListener struct {
	net.Listener
	peer net.Addr
}

func (l peerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return peerConn{conn, l.peer}, nil
}

type peerConn struct {
	net.Conn
	peer net.Addr
}

func (c peerConn) RemoteAddr() net.Addr { return c.peer }

// request takes header lines as they are on the wire: "Name: value".
func (c *client) request(method, target, body string, lines ...string) *http.Request {
	req, err := http.NewRequestWithContext(c.t.Context(), method, "http://localhost"+target, strings.NewReader(body))
	require.NoError(c.t, err)
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	return req
}

type response struct {
	status int
	header http.Header
	body   string
}

func (c *client) try(req *http.Request) (response, error) {
	res, err := c.http.Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, string(body)}, err
}

func (c *client) do(req *http.Request) response {
	c.t.Helper()
	res, err := c.try(req)
	require.NoError(c.t, err)
	return res
}

func (c *client) get(target string, lines ...string) response {
	c.t.Helper()
	return c.do(c.request(http.MethodGet, target, "", lines...))
}

func (c *client) post(body string, lines ...string) response {
	c.t.Helper()
	return c.do(c.request(http.MethodPost, "/", body, lines...))
}

// expect sends the same request once for each status that it wants.
func (c *client) expect(target string, want ...int) {
	c.t.Helper()
	got := make([]int, len(want))
	for i := range got {
		got[i] = c.get(target).status
	}
	assert.Equal(c.t, want, got, "statuses of %s", target)
}

// together posts body n times at once, and delivers the statuses as they come.
func (c *client) together(n int, body string, lines ...string) <-chan int {
	statuses := make(chan int, n)
	var wg sync.WaitGroup
	for range n {
		req := c.request(http.MethodPost, "/", body, lines...)
		wg.Go(func() {
			res, err := c.try(req)
			assert.NoError(c.t, err)
			statuses <- res.status
		})
	}
	c.t.Cleanup(wg.Wait)
	return statuses
}

// leave sends a request, and hangs up as soon as ready delivers.
func (c *client) leave(ready <-chan struct{}) {
	c.t.Helper()
	conn, err := net.Dial(c.addr.Network(), c.addr.String())
	require.NoError(c.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	require.NoError(c.t, err)
	receive(c.t, ready)
}

// fields are a reply's rate-limit headers, by their names in lower case and
// without "x-ratelimit-". Repeated lines are joined by line breaks.
type fields map[string]string

func (r response) fields() fields {
	found := fields{}
	for name, lines := range r.header {
		if name = strings.ToLower(name); strings.Contains(name, "ratelimit") || name == "retry-after" {
			found[strings.TrimPrefix(name, "x-ratelimit-")] = strings.Join(lines, "\n")
		}
	}
	return found
}

// is demands the status, and these rate-limit headers and no others.
func (r response) is(t *testing.T, status int, want fields) {
	t.Helper()
	assert.Equal(t, status, r.status, "status")
	assert.Equal(t, want, r.fields(), "rate-limit headers")
}

// leaves demands the status and X-RateLimit-Remaining.
func (r response) leaves(t *testing.T, status int, remaining string) {
	t.Helper()
	assert.Equal(t, status, r.status, "status")
	assert.Equal(t, remaining, r.fields()["remaining"], "X-RateLimit-Remaining")
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(patience):
		require.FailNow(t, "the server never got to the point that the test waits for")
		panic("unreachable")
	}
}

func tally(t *testing.T, statuses <-chan int, n int) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for range n {
		counts[receive(t, statuses)]++
	}
	return counts
}
