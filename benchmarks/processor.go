package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/benchmarks/overload"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// busyServer is a process of its own, whose handler computes or sleeps.
type busyServer struct {
	Kind       string
	Processors int
	Steps      int              // of work in a request
	Sleep      time.Duration    // after that work
	Gate       *core.GateConfig // or else:
	Peer       string
}

const (
	http1     = "HTTP/1"
	http1Anew = "HTTP/1, a connection for each request"
	http2     = "HTTP/2"
	onFiber   = "Fiber"
)

// processor sends a server 2.5 times what its processors can serve. The client shares
// them when the server has them all, so the capacity is measured, with as many callers as keep it busy.
func (b bench) processor() {
	t, steps := newTable("Short of CPU: useful replies as a part of the capacity; the light keys' success"), stepsIn(2*time.Millisecond)
	for _, processors := range []int{1, runtime.NumCPU()} {
		for _, kind := range []string{http1, http1Anew, http2, onFiber} {
			row, plain := fmt.Sprintf("%s, GOMAXPROCS=%d", kind, processors), busyServer{Kind: kind, Processors: processors, Steps: steps * processors}
			capacity := plain.rate(4 * processors)
			t.set(row, "Capacity", "%.0f", capacity)
			try := func(name string, gate *core.GateConfig, peer string) {
				if !b.only.MatchString(row + ": " + name) {
					return
				}
				server := plain
				server.Gate, server.Peer = gate, peer
				server.run(func(send func(*http.Request) int) {
					useful, light := overload.BusyProcessor(2.5 * capacity).Send(send).Figures().Rates()
					t.set(row, name, "%.0f%%; %.0f%%", 100*useful/capacity, light)
				})
			}
			try("No protection", nil, "")
			for _, peer := range busyPeers() {
				if kind == onFiber { // They are middleware for net/http.
					t.set(row, peer.Name, "")
				} else {
					try(peer.Name, nil, peer.Name)
				}
			}
			try("A gate of 16", &core.GateConfig{Slots: 16}, "")
			try("With a Target", &core.GateConfig{Slots: 16, Target: time.Second / 3}, "")
		}
	}
	t.print()
}

// sleeping shows what the gate's yield costs a server that does not need it.
func (b bench) sleeping() {
	t := newTable("A handler that sleeps for 1 ms, requests a second")
	for _, kind := range []string{http1, http2, onFiber} {
		for _, callers := range []int{1, 200} {
			var entries []entry
			for _, gate := range []*core.GateConfig{nil, {Slots: 1000}} {
				server := busyServer{Kind: kind, Processors: runtime.NumCPU(), Sleep: time.Millisecond, Gate: gate}
				entries = append(entries, entry{fmt.Sprint(gate != nil), func() []float64 { return []float64{server.rate(callers)} }})
			}
			row, medians := fmt.Sprintf("%s, %d at once", kind, callers), b.medians(entries)
			t.set(row, "No gate", "%.0f", medians["false"][0])
			t.set(row, "A gate", "%.0f", medians["true"][0])
		}
	}
	t.print()
}

func busyPeers() []overload.Protection {
	return []overload.Protection{overload.Chi(16), overload.Failsafe()}
}

// rate returns the replies a second to so many callers, who each wait for theirs.
func (s busyServer) rate(callers int) (perSecond float64) {
	s.run(func(send func(*http.Request) int) {
		perSecond = sustain(callers, 2*time.Second, func(int64) bool {
			return send(must(http.NewRequestWithContext(context.Background(), http.MethodGet, "http://backend/", nil))) == http.StatusOK
		})[0]
	})
	return perSecond
}

func (s busyServer) run(f func(send func(*http.Request) int)) {
	asChild([]string{"-busy", string(must(json.Marshal(s)))}, func(addr string) {
		transport := &http.Transport{MaxIdleConnsPerHost: 5000, DisableKeepAlives: s.Kind == http1Anew, Protocols: s.protocols()}
		defer transport.CloseIdleConnections()
		f(sendThrough(transport, addr))
	})
}

func (s busyServer) protocols() *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(s.Kind != http2)
	p.SetUnencryptedHTTP2(s.Kind == http2)
	return &p
}

// serveBusy prints its address, and serves until its input ends.
func serveBusy(description string) {
	var s busyServer
	check(json.Unmarshal([]byte(description), &s))
	runtime.GOMAXPROCS(s.Processors)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	go func() {
		if s.Kind == onFiber {
			check(s.fiberApp().Listener(listener))
		} else {
			check((&http.Server{Handler: s.handler(), Protocols: s.protocols()}).Serve(listener))
		}
	}()
	must(io.Copy(io.Discard, os.Stdin))
}

func (s busyServer) handler() http.Handler {
	var h http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s.work()) })
	if s.Gate != nil {
		return nethttp.NewWithConfig(core.MustNewGate(*s.Gate), nethttp.Config{Key: keyfuncs.Header(overload.KeyHeader)})(h)
	}
	for _, peer := range busyPeers() {
		if peer.Name == s.Peer {
			return peer.Wrap(h)
		}
	}
	return h
}

func (s busyServer) fiberApp() *fiber.App {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	if s.Gate != nil {
		app.Use(fiberlimit.NewWithConfig(core.MustNewGate(*s.Gate), fiberlimit.Config{Key: keyfuncs.Header(overload.KeyHeader)}))
	}
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString(fmt.Sprint(s.work())) })
	return app
}

func (s busyServer) work() uint64 {
	defer time.Sleep(s.Sleep)
	return compute(s.Steps)
}

// compute does a fixed amount of work. A loop that watched the clock would count the time in which it was preempted.
//
//go:noinline
func compute(steps int) (x uint64) {
	for range steps {
		x = (x^x>>7)*6364136223846793005 + 1
	}
	return x
}

func stepsIn(d time.Duration) int {
	const steps = 100_000_000
	start := time.Now()
	runtime.KeepAlive(compute(steps))
	return int(steps * float64(d) / float64(time.Since(start)))
}
