package adapter_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
)

// Call is the context of a made-up framework, which does not run on net/http.
type Call struct {
	From        string
	Meta, Reply http.Header
	Status      int
	Body        string
	Ticket      *core.Ticket
}

type Handler func(*Call)

// request shows a Call to key functions.
type request struct {
	adapter.RequestBase
	call *Call
}

func (r request) Peer() netip.Addr                 { return adapter.ParsePeer(r.call.From) }
func (r request) Header(name string) string        { return r.call.Meta.Get(name) }
func (r request) HeaderLines(name string) []string { return r.call.Meta.Values(name) }

// Limit is the whole adapter.
func Limit(policy core.Policy, cfg adapter.Config[*Call], next Handler) Handler {
	engine := adapter.New(policy, cfg)
	return func(c *Call) {
		x := adapter.Exchange{Context: context.Background(), Request: request{call: c}, Header: c.Reply}
		switch pass, refusal := engine.Admit(c, &x); {
		case refusal != nil:
			c.Status, c.Body = refusal.Status, refusal.Body()
		case pass == nil:
			next(c)
		default:
			c.Ticket = pass.Ticket()
			pass.Run(func() int {
				next(c)
				return c.Status
			})
		}
	}
}

// This adds a framework, and then allows two failed logins to each client behind a proxy.
func Example() {
	login := Limit(core.FixedWindow(2, time.Hour), adapter.Config[*Call]{
		Key:   keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}}),
		Count: func(status int) bool { return status == http.StatusUnauthorized },
	}, func(c *Call) {
		if c.Status = http.StatusUnauthorized; c.Meta.Get("Password") == "right" {
			c.Status = http.StatusOK
		}
	})

	for _, password := range []string{"right", "right", "wrong", "wrong", "right"} {
		c := &Call{From: "10.0.0.1:50000", Reply: http.Header{}, Meta: http.Header{"Password": {password}, "X-Forwarded-For": {"198.51.100.7"}}}
		login(c)
		fmt.Println(c.Status, c.Reply.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 1
	// 401 1
	// 401 0
	// 429 0
}

// The same adapter can mount a gate. Here the only slot is taken when a second call comes.
func Example_gate() {
	gate := core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: time.Millisecond})
	var export Handler
	export = Limit(gate, adapter.Config[*Call]{}, func(c *Call) {
		second := &Call{From: "10.0.0.2:50000", Reply: http.Header{}}
		export(second)
		fmt.Println("meanwhile:", second.Status)
		c.Status = http.StatusOK
	})

	first := &Call{From: "10.0.0.1:50000", Reply: http.Header{}}
	export(first)
	fmt.Println("first:", first.Status, "still running:", gate.Stats().Running)
	// Output:
	// meanwhile: 503
	// first: 200 still running: 0
}
