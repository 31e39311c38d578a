package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/valyala/fasthttp"
)

// listen serves each net/http contender on a loopback port, and prints its URL.
func listen() {
	failed := make(chan error)
	for _, h := range httpHandlers(quota{100 * million, ratePeriod}) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		fmt.Printf("http://%s/ %s\n", listener.Addr(), h.name)
		go func() { failed <- http.Serve(listener, h) }()
	}
	check(<-failed)
}

// Like a real one, a sink takes strings without a copy.
var _ io.StringWriter = (*sink)(nil)

// sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header               { return s.header }
func (s *sink) WriteHeader(status int)            { s.status = status }
func (s *sink) Write(p []byte) (int, error)       { return len(p), nil }
func (s *sink) WriteString(p string) (int, error) { return len(p), nil }

func serveHTTP(h http.Handler) func(int) bool { return serveHTTPIn(context.Background(), h) }

func serveHTTPIn(ctx context.Context, h http.Handler) func(int) bool {
	return serveRequests(ctx, h, func(*http.Request, string) {})
}

// serveRequests lets prepare change the request of the client that has the given address.
func serveRequests(ctx context.Context, h http.Handler, prepare func(r *http.Request, client string)) func(int) bool {
	var all [clients]*http.Request
	addrs := newKeys(clients, 1)
	for i := range all {
		all[i] = httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		all[i].RemoteAddr = addrs.at(i) + ":50000"
		all[i].Header = http.Header{"User-Agent": {"bench"}, "Accept": {"*/*"}}
		prepare(all[i], addrs.at(i))
	}
	w := &sink{header: http.Header{}}
	return func(i int) bool {
		clear(w.header)
		w.status = http.StatusOK
		h.ServeHTTP(w, all[i%clients])
		return w.status == http.StatusOK
	}
}

func serveFasthttp(handler fasthttp.RequestHandler) func(int) bool {
	var peers [clients]net.Addr
	addrs := newKeys(clients, 1)
	for i := range peers {
		peers[i] = &net.TCPAddr{IP: net.ParseIP(addrs.at(i)), Port: 50000}
	}
	var req fasthttp.Request
	req.SetRequestURI("/")
	req.Header.SetUserAgent("bench")
	req.Header.Set("Accept", "*/*")
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(&req, peers[0], nil)
	return func(i int) bool {
		ctx.Response.Reset()
		ctx.ResetUserValues()
		ctx.SetRemoteAddr(peers[i%clients])
		handler(ctx)
		return ctx.Response.StatusCode() == http.StatusOK
	}
}
