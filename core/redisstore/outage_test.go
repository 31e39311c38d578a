package redisstore_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// These tests are of FailLocal, on a real server whose outage begins and ends when they say.

const month = 30 * 24 * time.Hour

// monthly does not renew during a test.
func monthly(n int64) core.Limit { return core.Monthly(n, nil).From(time.Now().Add(-time.Hour)) }

// fleet is replicas that reach one server through a proxy.
type fleet struct {
	replicas []*service
	direct   *service // bypasses the proxy, and never decides

	t      *testing.T
	server *testredis.Server
	proxy  *testredis.Proxy
	fault  string
}

// inEveryOutage runs a test with a server that is cut off, is frozen, and loses its replies.
func inEveryOutage(t *testing.T, replicas int, limit core.Limit, test func(*testing.T, *fleet)) {
	for _, fault := range []string{"cut", "frozen", "lost replies"} {
		t.Run(strings.Fields(limit.String())[0]+"/"+fault, func(t *testing.T) {
			t.Parallel()
			f := &fleet{t: t, server: testredis.Start(t), fault: fault}
			f.proxy = testredis.NewProxy(t, f.server)
			f.direct = newService(f.server.Client(t), redisstore.Config{Timeout: longTimeout}, core.FailClosed, limit)
			for range replicas {
				client := dial(t, &redis.Options{Addr: f.proxy.Addr, DialerRetries: 1})
				f.replicas = append(f.replicas, newService(client, redisstore.Config{Timeout: time.Second}, core.FailLocal, limit).warm(t))
			}
			awaitCount(t, replicas, f.replicas...)
			test(t, f)
		})
	}
}

// awaitCount keeps replicas busy until each has counted so many.
func awaitCount(t *testing.T, want int, replicas ...*service) {
	testredis.Await(t, "the replicas have counted themselves", func() bool {
		agree := true
		for _, s := range replicas {
			ticket, err := s.Reserve(t.Context(), "somebody else", 0)
			require.NoError(t, err)
			ticket.Release()
			agree = agree && (*s.stats.Load())().Replicas == want
		}
		return agree
	})
}

func (f *fleet) fail() {
	switch f.fault {
	case "cut":
		f.proxy.Cut()
	case "frozen":
		require.NoError(f.t, f.server.Freeze())
	default:
		f.proxy.LoseReplies()
	}
}

// failKnown also lets each replica find out, so that its next call is certainly not sent.
func (f *fleet) failKnown() {
	f.fail()
	together(len(f.replicas), func(i int) { f.replicas[i].openBreaker(f.t) })
}

func (f *fleet) recover() {
	require.NoError(f.t, f.server.Thaw())
	require.NoError(f.t, f.proxy.Mend())
}

// admitted makes so many requests of the key "a" on each replica, and counts those that pass.
func (f *fleet) admitted(tries int) int64 {
	var admitted atomic.Int64
	together(len(f.replicas), func(i int) {
		for range tries {
			if allowInGoroutine(f.t, f.replicas[i].Limiter, "a").Allowed {
				admitted.Add(1)
			}
		}
	})
	return admitted.Load()
}

// awaitUsed sends nothing through the replicas until the server has counted so much. Then they must owe no more.
func (f *fleet) awaitUsed(want int64) {
	testredis.Await(f.t, "the server has "+strconv.FormatInt(want, 10), func() bool { return f.direct.used(f.t, "a", 0) == want })
	for _, s := range f.replicas {
		require.NoError(f.t, s.Flush(f.t.Context()))
	}
	assert.Equal(f.t, want, f.direct.used(f.t, "a", 0))
}

func TestFiveReplicasGiveOutOneQuotaInAnOutage(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 5, monthly(1000), func(t *testing.T, f *fleet) {
		f.fail()
		assert.EqualValues(t, 1000, f.admitted(1001))
	})
}

func TestWhatAnOutageAdmittedIsWrittenBackWithoutTraffic(t *testing.T) {
	t.Parallel()
	for _, limit := range []core.Limit{monthly(900), core.FixedWindow(900, month), core.SlidingWindow(900, month), core.TokenBucket(900, month)} {
		inEveryOutage(t, 3, limit, func(t *testing.T, f *fleet) {
			f.replicas[0].spend(t, "a", 100)
			f.fail()
			require.EqualValues(t, 600, f.admitted(200))
			f.recover()
			f.awaitUsed(700)
			for _, s := range f.replicas {
				s.warm(t)
			}
			assert.EqualValues(t, 200, f.admitted(300))
		})
	}
}

func TestCustomerWhoKeepsPressingThroughARecoveryGetsOneQuota(t *testing.T) {
	for _, count := range []int{1, 5} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
				var replicas []*service
				for range count {
					replicas = append(replicas, sim.service(monthly(1000)))
				}
				serveFor(t, 3*time.Second, 1, count, replicas...)
				sim.Kill()
				time.AfterFunc(5100*ms, sim.Restart)
				var admitted atomic.Int64
				together(count, func(i int) {
					time.Sleep(time.Duration(i) * 190 * ms) // So they notice the recovery at different times.
					var a core.Admission
					for range 2000 {
						if a, _ = replicas[i].admit("customer", 50); a.Allowed {
							admitted.Add(50)
						}
						time.Sleep(5 * ms)
					}
					assert.False(t, a.Degraded, "in the end the server decides")
				})
				assert.EqualValues(t, 1000, admitted.Load())
			})
		})
	}
}

// A proxy's own error may or may not come after the server has run a command.
func TestOnlyTheFirstCallsOfAnOutageAreInDoubt(t *testing.T) {
	t.Parallel()
	for reply, lost := range map[string]int64{"upstream failure": 3, "ERR Connection refused": 0} {
		testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
			s := simulation{server, t, core.FailLocal}.service(monthly(1000))
			s.store.Uncounted("api")
			server.ReplyWith(reply)
			for range 100 {
				require.True(t, allow(t, s.Limiter, "a").Allowed)
				time.Sleep(190 * ms)
			}
			server.ReplyWith("")
			require.NoError(t, s.Flush(t.Context()))
			assert.Equal(t, 100-lost, s.used(t, "a", 0), reply)
		})
	}
}

func TestReadBehindAnOpenBreakerSharesItsDecisionsTimeout(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(monthly(100))
		s.store.Uncounted("api")
		sim.Kill()
		s.openBreaker(t)
		sim.Restart()
		time.Sleep(2 * time.Second)
		sim.DelayNext(0, 85*ms)
		time.AfterFunc(50*ms, sim.Freeze)
		start := time.Now()
		_, err := s.store.Take(t.Context(), core.Step{Limiter: "api", Key: "a", Charges: []core.Charge{{Rule: s.Rules()[0], Cost: 1}}})
		require.ErrorIs(t, err, core.ErrUnavailable, "too little time was left to send it")
		assert.Less(t, time.Since(start), timeout)
	})
}

func TestDenyCacheGivesNoLongWaitWhileARefundIsOwed(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(monthly(100))
		ticket := s.spend(t, "a", 100)
		stop := s.flood(t, 64, "a")
		sim.Kill()
		time.Sleep(2 * time.Second)
		stop()
		require.NoError(t, ticket.Settle(t.Context(), 10))
		assert.Equal(t, time.Second, allow(t, s.Limiter, "a").RetryAfter)
		sim.Restart()
		require.NoError(t, s.Flush(t.Context()))
		s.spend(t, "a", 90)
	})
}

func TestSettleInAnOutageIsWrittenBack(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 1, monthly(10_000), func(t *testing.T, f *fleet) {
		s := f.replicas[0]
		more, less, twice := s.spend(t, "a", 100), s.spend(t, "a", 100), s.spend(t, "a", 100)
		f.failKnown()
		settle := func(ticket *core.Ticket, cost int64) { require.NoError(t, ticket.Settle(t.Context(), cost)) }
		settle(more, 700)
		settle(more, 700)
		settle(less, 30)
		settle(twice, 900)
		settle(twice, 4)
		up, err := s.Reserve(t.Context(), "a", 1000)
		require.NoError(t, err)
		down, err := s.Reserve(t.Context(), "a", 2000)
		require.NoError(t, err)
		require.True(t, up.Decision().Degraded && down.Decision().Degraded)
		f.recover()
		f.awaitUsed(734 + 3000)

		require.NoError(t, up.Settle(t.Context(), 1500))
		require.NoError(t, down.Settle(t.Context(), 200))
		f.awaitUsed(734 + 1700)
	})
}

func TestFlushWaitsUntilTheServerHasWhatWasAdmitted(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 1, monthly(1000), func(t *testing.T, f *fleet) {
		f.failKnown()
		require.EqualValues(t, 400, f.admitted(400))
		ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
		defer cancel()
		require.ErrorIs(t, f.replicas[0].Flush(ctx), context.DeadlineExceeded)
		f.recover()
		require.NoError(t, f.replicas[0].Flush(t.Context()))
		f.proxy.Cut() // as if the process had exited
		assert.EqualValues(t, 400, f.direct.used(t, "a", 0))
	})
}

func TestFlushAfterTheClientWasClosedSaysSo(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	require.NoError(t, client.Close())
	s := newService(client, redisstore.Config{}, core.FailLocal, monthly(1000))
	allow(t, s.Limiter, "a")
	require.ErrorContains(t, s.Flush(t.Context()), "client is closed")
	assert.Equal(t, core.FallbackStats{Replicas: 1, Dropped: 1}, (*s.stats.Load())())
}

func TestUsedUpPartSaysToComeBackInASecondAndWaitKeepsWaiting(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 3, monthly(90), func(t *testing.T, f *fleet) {
		s := f.replicas[0]
		f.failKnown()
		for range 30 {
			require.True(t, allow(t, s.Limiter, "a").Allowed)
		}
		want := core.Decision{Degraded: true, Name: "month", Limit: 90, RetryAfter: time.Second, ResetAfter: time.Second}
		assert.Equal(t, want, allow(t, s.Limiter, "a"))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		waited := make(chan core.Decision)
		go func() {
			d, err := s.Wait(ctx, "a")
			assert.NoError(t, err)
			waited <- d
		}()
		time.Sleep(1500 * ms)
		f.recover()
		d := <-waited
		assert.True(t, d.Allowed && !d.Degraded, "%+v", d)
	})
}

func TestKeyThatTheServerReportedUsedUpGetsNothingAndItsTrueWait(t *testing.T) {
	t.Parallel()
	for _, limit := range []core.Limit{monthly(100), core.SlidingWindow(100, 24*time.Hour), core.TokenBucket(100, 24*time.Hour)} {
		inEveryOutage(t, 3, limit, func(t *testing.T, f *fleet) {
			f.replicas[0].spend(t, "a", 100)
			start := time.Now()
			wait := allow(t, f.replicas[1].Limiter, "a").RetryAfter
			f.replicas[2].used(t, "a", 0)
			f.failKnown()
			assert.Zero(t, f.admitted(100))
			for _, s := range f.replicas {
				assert.InDelta(t, wait, allow(t, s.Limiter, "a").RetryAfter, float64(time.Since(start)+time.Second))
			}
		})
	}
}

func TestOutageGivesNoSecondSetOfPermits(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 1, core.InFlight(10), func(t *testing.T, f *fleet) {
		s, running := f.replicas[0], []*core.Ticket{}
		for range 10 {
			running = append(running, s.spend(t, "a", 1))
		}
		f.fail()
		for _, free := range []bool{false, true, false} {
			if free {
				running[0].Release()
			}
			ticket, err := s.Reserve(t.Context(), "a", 1)
			require.NoError(t, err)
			assert.Equal(t, free, ticket.Decision().Allowed)
			running = append(running, ticket)
		}
		f.recover()
		together(len(running), func(i int) { running[i].Release() })
	})
}

func TestUsedUpPartStartsNoBan(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 3, core.FixedWindow(90, time.Hour).WithBan(2*time.Hour), func(t *testing.T, f *fleet) {
		f.replicas = f.replicas[:1]
		f.failKnown()
		assert.EqualValues(t, 30, f.admitted(40))
		d := allow(t, f.replicas[0].Limiter, "a")
		assert.False(t, d.Blocked)
		assert.Equal(t, time.Second, d.RetryAfter)
		f.recover()
		testredis.Await(t, "the server decides", func() bool {
			d = allow(t, f.replicas[0].Limiter, "a")
			return !d.Degraded
		})
		assert.True(t, d.Allowed)
	})
}

// loopOnPermits has 12 clients run requests of 20 ms for as long as more says, and returns the most that ran at once.
func loopOnPermits(t *testing.T, s *service, served func(core.Decision), more func() bool) int64 {
	var running, most atomic.Int64
	together(12, func(int) {
		for ; more(); time.Sleep(ms) {
			a, err := s.admit("a", 1)
			if err != nil || !a.Allowed {
				continue
			}
			for now, seen := running.Add(1), most.Load(); now > seen && !most.CompareAndSwap(seen, now); {
				seen = most.Load()
			}
			time.Sleep(20 * ms)
			running.Add(-1)
			a.Ticket.Release()
			served(a.Decision)
		}
	})
	assert.Zero(t, running.Load())
	return most.Load()
}

func TestBusyKeyIsServedUnderInFlightInAnOutage(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, 1, core.InFlight(5), func(t *testing.T, f *fleet) {
		var before, during atomic.Int64
		most := loopOnPermits(t, f.replicas[0], func(d core.Decision) {
			if d.Degraded {
				during.Add(1)
			} else if before.Add(1) == 100 {
				f.fail()
			}
		}, func() bool { return during.Load() < 200 })
		assert.EqualValues(t, 5, most)
	})
}

func TestBusyKeyHasItsPermitsAgainASecondIntoAnOutage(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.InFlight(5))
		for begins := time.Second; begins < time.Second+25*ms; begins += 3 * ms {
			var served atomic.Int64
			start := time.Now()
			time.AfterFunc(begins, sim.Kill)
			most := loopOnPermits(t, s, func(core.Decision) {
				if time.Since(start) > begins+1100*ms {
					served.Add(1)
				}
			}, func() bool { return time.Since(start) < begins+2100*ms })
			assert.EqualValues(t, 5, most)
			assert.GreaterOrEqual(t, served.Load(), int64(5*48), "in the second after, of an outage from %v", begins)
			sim.Restart()
			time.Sleep(time.Minute)
		}
	})
}

func TestDenyCacheRefusesAPermitForOnlyASecondOfAnOutage(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.InFlight(1))
		running := s.spend(t, "a", 1)
		stop := s.flood(t, 64, "a")
		sim.Kill()
		stop()
		running.Release()
		for _, allowed := range []bool{false, true} {
			ticket, err := s.Reserve(t.Context(), "a", 1)
			require.NoError(t, err)
			assert.Equal(t, allowed, ticket.Decision().Allowed)
			assert.Equal(t, allowed, ticket.Decision().Degraded)
			ticket.Release()
			time.Sleep(time.Second)
		}
	})
}

func TestAtMost256RenewalsAreUnderWay(t *testing.T) {
	t.Parallel()
	const leases = 2000
	client := testredis.Start(t).Client(t)
	var held atomic.Bool
	var underWay, renewals atomic.Int64
	client.AddHook(testredis.PipelineHook(func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		if held.Load() {
			assert.LessOrEqual(t, underWay.Add(int64(len(cmds))), int64(256))
			defer underWay.Add(-int64(len(cmds)))
			renewals.Add(int64(len(cmds)))
			time.Sleep(100 * ms) // The others fall due meanwhile.
		}
		return next(ctx, cmds)
	}))
	s := newService(client, redisstore.Config{Timeout: longTimeout}, core.FailLocal, core.InFlight(1))
	s.store.Uncounted("api")
	tickets := make([]*core.Ticket, leases)
	together(leases, func(i int) { tickets[i] = s.spend(t, strconv.Itoa(i), 1) })
	held.Store(true)
	testredis.Await(t, "all have been renewed", func() bool { return renewals.Load() >= 2*leases })
	held.Store(false)
	together(leases, func(i int) { tickets[i].Release() })
}

func TestLeasesThatBeganTogetherDegradeNoDecision(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s, tickets := sim.service(core.InFlight(1)), make([]*core.Ticket, 5000)
		together(len(tickets), func(i int) { tickets[i] = s.spend(t, strconv.Itoa(i), 1) })
		sim.Slow(100 * time.Microsecond) // All the renewals together would take a second.
		for time.Sleep(4900 * ms); sim.Scripts() < 3*len(tickets); time.Sleep(20 * ms) {
			s.spend(t, "live", 1).Release()
		}
		sim.Slow(0)
		together(len(tickets), func(i int) { tickets[i].Release() })
	})
}

func TestDeadNodeHoldsUpNoOtherNodesWriteBack(t *testing.T) {
	t.Parallel()
	nodes := testredis.Cluster(t, 2, "cluster-require-full-coverage no")
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	s := newService(client, redisstore.Config{Timeout: longTimeout}, core.FailLocal, core.FixedWindow(1000, time.Hour)).warm(t)
	var keys [2][]string
	for i := range 60 {
		key, node := strconv.Itoa(i), 0
		if owner, _ := client.MasterForKey(t.Context(), counterKey(key, hourlyCounter)); owner.Options().Addr == nodes[1].Addr {
			node = 1
		}
		keys[node] = append(keys[node], key)
	}
	full := func(node int, maxMemory string) { // A full server answers reads, and refuses writes.
		require.NoError(t, nodes[node].Client(t).ConfigSet(t.Context(), "maxmemory", maxMemory).Err())
	}
	full(0, "1")
	full(1, "1")
	for i := range 60 {
		require.True(t, allow(t, s.Limiter, strconv.Itoa(i)).Degraded)
	}
	full(1, "0")
	testredis.Await(t, "only the first node is owed", func() bool { return (*s.stats.Load())().Owed == int64(len(keys[0])) })
	s.warm(t)
	for _, key := range keys[1] {
		assert.EqualValues(t, 1, s.used(t, key, 0))
	}
}
