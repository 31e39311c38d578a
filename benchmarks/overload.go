package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/sluice/sluice/benchmarks/overload"
)

// overload runs the simulation, and then one of its scenarios in real time on real sockets.
func (bench) overload() {
	simulation := exec.Command("go", "-C", "overload", "test", "-timeout=0")
	simulation.Stdout, simulation.Stderr = os.Stdout, os.Stderr
	check(simulation.Run())

	t, scenario := newTable("Over real HTTP"), overload.SlowBackend()
	for _, p := range scenario.Protections() {
		var server *httptest.Server
		transport := &http.Transport{MaxIdleConnsPerHost: 1000}
		log := overload.Run(scenario, p, func(h http.Handler) func(*http.Request) int {
			server = httptest.NewServer(h)
			return sendThrough(transport, server.Listener.Addr().String())
		})
		transport.CloseIdleConnections()
		server.Close()
		t.set(scenario.Name, p.Name, "%s", log.Figures())
	}
	t.print()
}

func sendThrough(transport *http.Transport, addr string) func(*http.Request) int {
	return func(r *http.Request) int {
		r.URL.Host = addr
		res, err := transport.RoundTrip(r)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		_, _ = io.Copy(io.Discard, res.Body) // so that the connection is used again
		return res.StatusCode
	}
}
