package core_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

// Each key has a budget of its own. A refusal is an answer, not an error.
func ExampleLimiter_Allow() {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.TokenBucket(2, time.Hour)}})

	for _, user := range []string{"ada", "ada", "ada", "bob"} {
		d, err := limiter.Allow(context.Background(), user)
		switch {
		case err != nil:
			log.Fatal(err)
		case d.Allowed:
			fmt.Println(user, "passes with", d.Remaining, "left")
		default:
			fmt.Println(user, "may retry in", d.RetryAfter.Round(time.Minute))
		}
	}
	// Output:
	// ada passes with 1 left
	// ada passes with 0 left
	// ada may retry in 30m0s
	// bob passes with 1 left
}

// A client paces its own calls. A wait that would outlast the deadline ends at
// once, and spends nothing.
func ExampleLimiter_Wait() {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.LeakyBucket(100, time.Second), // a call every 10 ms
		core.FixedWindow(3, time.Hour),
	}})
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	for page := 1; ; page++ {
		d, err := limiter.Wait(ctx, "example.com")
		if err != nil {
			fmt.Println("giving up: the next turn is in", d.RetryAfter.Round(time.Minute))
			break
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 1
	// fetching page 2
	// fetching page 3
	// giving up: the next turn is in 1h0m0s
}

// Plans share counters, so an upgrade applies at once and keeps what was used.
func ExampleLimiter_Plan() {
	ctx := context.Background()
	free := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(5, time.Hour)}})
	pro, err := free.Plan(core.FixedWindow(100, time.Hour))
	if err != nil {
		log.Fatal(err)
	}

	d, _ := free.AllowN(ctx, "acme", 5)
	fmt.Println("free:", d.Remaining, "of", d.Limit, "left")
	d, _ = pro.Allow(ctx, "acme")
	fmt.Println("pro:", d.Remaining, "of", d.Limit, "left")
	// Output:
	// free: 0 of 5 left
	// pro: 94 of 100 left
}

// Charge an estimate before the work, and the true cost after it.
func ExampleLimiter_Reserve() {
	ctx := context.Background()
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.SlidingWindow(10_000, time.Hour).Named("tokens"),
		core.SlidingWindow(60, time.Hour).PerRequest(),
	}})

	ticket, err := limiter.Reserve(ctx, "acme", 4000)
	if err != nil || !ticket.Decision().Allowed {
		return
	}
	tokensUsed := int64(1500) // known only once the work is done
	if err := ticket.Settle(ctx, tokensUsed); err != nil {
		log.Fatal(err)
	}

	usage, _ := limiter.Usage(ctx, "acme")
	for _, u := range usage {
		fmt.Println(u.Name, u.Remaining)
	}
	// Output:
	// tokens 8500
	// 1h-requests 59
}

// Usage says why a customer is blocked, and Reset unblocks them.
func ExampleLimiter_Usage() {
	ctx := context.Background()
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.FixedWindow(5, 15*time.Minute),
		core.FixedWindow(20, 24*time.Hour),
	}})
	_, _ = limiter.AllowN(ctx, "ada", 5)

	usage, err := limiter.Usage(ctx, "ada")
	if err != nil {
		log.Fatal(err)
	}
	for _, u := range usage {
		fmt.Printf("%s: %d of %d left\n", u.Name, u.Remaining, u.Limit)
	}

	if err := limiter.Reset(ctx, "ada"); err != nil {
		log.Fatal(err)
	}
	d, _ := limiter.Allow(ctx, "ada")
	fmt.Println("allowed after the reset:", d.Allowed)
	// Output:
	// 15m: 0 of 5 left
	// 24h: 15 of 20 left
	// allowed after the reset: true
}

// Each user has a limit within the organisation's. A user's refusal spends nothing of that.
func ExampleLimiter_Member() {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.FixedWindow(3, time.Hour).Named("organisation"),
		core.FixedWindow(2, time.Hour).PerMember().Named("user"),
	}})

	for _, user := range []string{"ada", "ada", "ada", "amy", "amy"} {
		if d, _ := limiter.Member(user).Allow(context.Background(), "acme"); d.Allowed {
			fmt.Println(user, "passes")
		} else {
			fmt.Println(user, "is over the limit of the", d.Name)
		}
	}
	// Output:
	// ada passes
	// ada passes
	// ada is over the limit of the user
	// amy passes
	// amy is over the limit of the organisation
}

// A block refuses a key whatever it has left, until the block ends or is lifted.
func ExampleLimiter_Block() {
	ctx := context.Background()
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.TokenBucket(100, time.Minute)}})

	if err := limiter.Block(ctx, "acme", 24*time.Hour); err != nil {
		log.Fatal(err)
	}
	d, _ := limiter.Allow(ctx, "acme")
	fmt.Println("blocked:", d.Blocked, "for", d.RetryAfter.Round(time.Hour))

	if err := limiter.Reset(ctx, "acme"); err != nil {
		log.Fatal(err)
	}
	d, _ = limiter.Allow(ctx, "acme")
	fmt.Println("allowed after the reset:", d.Allowed)
	// Output:
	// blocked: true for 24h0m0s
	// allowed after the reset: true
}

// The first request over the limit is shut out for longer than the limit alone would.
func ExampleLimit_WithBan() {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.SlidingWindow(2, 15*time.Minute).WithBan(2 * time.Hour),
	}})

	for range 3 {
		d, _ := limiter.Allow(context.Background(), "203.0.113.9")
		fmt.Printf("allowed: %t, banned: %t, retry in %v\n", d.Allowed, d.Blocked, d.RetryAfter)
	}
	// Output:
	// allowed: true, banned: false, retry in 0s
	// allowed: true, banned: false, retry in 0s
	// allowed: false, banned: true, retry in 2h0m0s
}

// A week's quota renews when Monday begins, however late in the week it was first used.
func ExampleWeekly() {
	saturday := time.Date(2030, time.January, 5, 12, 0, 0, 0, time.UTC)
	limiter := core.MustNew(core.Config{
		Name:   "reports",
		Limits: []core.Limit{core.Weekly(10, time.UTC)},
		Store:  core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return saturday }}),
	})

	d, _ := limiter.Allow(context.Background(), "acme")
	fmt.Println(d.Remaining, "left until", saturday.Add(d.ResetAfter).Format("Monday 15:04"))
	// Output: 9 left until Monday 00:00
}

// A quota renews on the day of the subscription, or on the last day of a month that lacks it.
func ExampleLimit_From() {
	subscribed := time.Date(2030, time.January, 31, 9, 30, 0, 0, time.UTC)
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.Monthly(1000, time.UTC).From(subscribed)}})

	renewal := subscribed
	for range 3 {
		renewal = limiter.Rules()[0].WindowEnd(renewal)
		fmt.Println(renewal.UTC().Format("2 January 15:04"))
	}
	// Output:
	// 28 February 09:30
	// 31 March 09:30
	// 30 April 09:30
}

// Try a tighter number on real traffic before enforcing it.
func ExampleLimit_Shadow() {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.SlidingWindow(100, time.Hour),
		core.SlidingWindow(2, time.Hour).Shadow(),
	}})

	for range 3 {
		d, _ := limiter.Allow(context.Background(), "ada")
		fmt.Printf("allowed: %t, would be refused by: %q\n", d.Allowed, d.Shadowed)
	}
	// Output:
	// allowed: true, would be refused by: ""
	// allowed: true, would be refused by: ""
	// allowed: true, would be refused by: "1h-shadow"
}

// Test your limits without sleeping, on a clock that the test moves. The store
// also reads it from another goroutine, hence the atomic.
func ExampleMemoryConfig_controlledClock() {
	var elapsed atomic.Int64
	start := time.Date(2030, time.January, 15, 23, 0, 0, 0, time.UTC)
	limiter := core.MustNew(core.Config{
		Name:   "exports",
		Limits: []core.Limit{core.Daily(1, time.UTC)},
		Store: core.NewMemoryStore(core.MemoryConfig{
			Now: func() time.Time { return start.Add(time.Duration(elapsed.Load())) },
		}),
	})

	for _, step := range []time.Duration{0, 59 * time.Minute, time.Minute} {
		elapsed.Add(int64(step))
		d, _ := limiter.Allow(context.Background(), "ada")
		fmt.Println(d.Allowed, d.RetryAfter)
	}
	// Output:
	// true 0s
	// false 1m0s
	// true 0s
}

// A request that gets no slot in time is shed.
func ExampleGate() {
	gate := core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: time.Millisecond})
	ctx := context.Background()

	release, err := gate.Enter(ctx, "ada")
	fmt.Println(err)
	_, err = gate.Enter(ctx, "bob") // No slot becomes free within MaxWait.
	fmt.Println(err)
	release()
	fmt.Printf("%+v\n", gate.Stats())
	// Output:
	// <nil>
	// sluice: overloaded
	// {Slots:1 Running:0 Waiting:0 Admitted:1 Shed:1}
}

// A smaller gate stops nothing that is running. It starts nothing until there is room.
func ExampleGate_SetSlots() {
	gate := core.MustNewGate(core.GateConfig{Slots: 2, MaxWait: time.Millisecond})
	ctx := context.Background()
	first, _ := gate.Enter(ctx, "ada")
	second, _ := gate.Enter(ctx, "ada")
	defer second()

	gate.SetSlots(1)
	fmt.Println(gate.Stats().Running, "running")
	first()
	_, err := gate.Enter(ctx, "bob")
	fmt.Println(gate.Stats().Running, "running, and then:", err)
	// Output:
	// 2 running
	// 1 running, and then: sluice: overloaded
}

// An account runs one export at a time. Release frees the permit for the next.
func ExampleInFlight() {
	exports := core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(1)}})
	start := func() *core.Ticket {
		ticket, _ := exports.Reserve(context.Background(), "acme", 1) // Memory cannot fail.
		fmt.Println(ticket.Decision().Allowed)
		return ticket
	}

	first := start()
	start()
	first.Release()
	defer start().Release()
	// Output:
	// true
	// false
	// true
}
