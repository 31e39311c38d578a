package redisstore_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func permitsHeld(t *testing.T, l *core.Limiter) int64 {
	usage, err := l.Usage(t.Context(), "a")
	require.NoError(t, err)
	return usage[0].Used
}

// startReplica runs the present test again in another process, where isReplica is true.
func startReplica(t *testing.T, server *testredis.Server) (*exec.Cmd, *bufio.Reader) {
	replica := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	replica.Env = append(os.Environ(), "SLUICE_REPLICA_OF="+server.Addr)
	out, err := replica.StdoutPipe()
	require.NoError(t, err)
	_, err = replica.StdinPipe() // It ends with this process.
	require.NoError(t, err)
	require.NoError(t, replica.Start())
	t.Cleanup(func() { _ = replica.Wait() })
	return replica, bufio.NewReader(out)
}

func isReplica(t *testing.T) (*redis.Client, bool) {
	addr, ok := os.LookupEnv("SLUICE_REPLICA_OF")
	if !ok {
		return nil, false
	}
	return dial(t, &redis.Options{Addr: addr}), true
}

func TestReplicaProcessesNeverRunMoreThanTheLimit(t *testing.T) {
	const permits, replicas, callers, calls = 4, 3, 12, 10
	if client, ok := isReplica(t); ok {
		l, ctx := strict(open(client), core.InFlight(permits)), t.Context()
		together(callers, func(int) {
			for range calls {
				ticket, err := l.WaitReserve(ctx, "a", 1)
				if !assert.NoError(t, err) {
					return
				}
				// The replicas keep their own count in Redis, apart from the limiter's.
				assert.NoError(t, client.RPush(ctx, "seen", client.Incr(ctx, "running").Val()).Err())
				time.Sleep(5 * ms)
				assert.NoError(t, client.Decr(ctx, "running").Err())
				ticket.Release()
			}
		})
		return
	}

	t.Parallel()
	server := testredis.Start(t)
	together(replicas, func(int) {
		replica, out := startReplica(t, server)
		text, _ := io.ReadAll(out)
		assert.NoError(t, replica.Wait(), "%s", text)
	})
	var seen []int
	require.NoError(t, server.Client(t).LRange(t.Context(), "seen", 0, -1).ScanSlice(&seen))
	require.Len(t, seen, replicas*callers*calls)
	assert.Equal(t, permits, slices.Max(seen), "the most that ran at once")
	assert.Zero(t, permitsHeld(t, strict(open(server.Client(t)), core.InFlight(permits))))
}

func TestKilledReplicasPermitsComeBackWhileTheKeyIsBusy(t *testing.T) {
	if client, ok := isReplica(t); ok {
		l := strict(open(client), core.InFlight(4))
		for range 2 {
			ticket, err := l.WaitReserve(t.Context(), "a", 1)
			require.NoError(t, err)
			defer ticket.Release()
		}
		fmt.Println("holding")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	t.Parallel()
	server := testredis.Start(t)
	l := strict(open(server.Client(t)), core.InFlight(4))
	living, err := l.Reserve(t.Context(), "a", 1)
	require.NoError(t, err)
	start := time.Now()
	replica, out := startReplica(t, server)
	line, _ := out.ReadString('\n')
	require.Equal(t, "holding\n", line)
	require.NoError(t, replica.Process.Kill())
	killed := time.Now()

	for {
		asked := time.Now()
		ticket, err := l.WaitReserve(t.Context(), "a", 1)
		require.NoError(t, err)
		used := ticket.Usage()[0].Used
		ticket.Release()
		if used == 2 {
			assert.GreaterOrEqual(t, time.Since(start), 15*time.Second, "the permits were held until then")
			break
		}
		if asked.Sub(killed) > 15250*ms { // A lease's slot is 250 ms long, and a renewal of ours can count a third.
			require.LessOrEqual(t, used, int64(3), "the permits are still held")
		}
		time.Sleep(50 * ms)
	}
	living.Release()
	assert.Zero(t, permitsHeld(t, l))
}

func TestWaitingCallersKeepThePermitsBusy(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 4} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			simulate(t, 2*ms, core.FailClosed, func(t *testing.T, sim simulation) {
				var services []*service
				for range replicas {
					services = append(services, sim.service(core.InFlight(4)))
				}
				start := time.Now()
				together(20, func(i int) {
					for range 5 {
						ticket, err := services[i%replicas].WaitReserve(t.Context(), "a", 1)
						assert.NoError(t, err)
						time.Sleep(50 * ms)
						ticket.Release()
					}
				})
				assert.Less(t, time.Since(start), 2*time.Second)
				assert.GreaterOrEqual(t, time.Since(start), 100*50*ms/4)
				assert.Zero(t, permitsHeld(t, services[0].Limiter))
			})
		})
	}
}

func TestShortRequestTakesTwoRoundTripsAndALongOneKeepsItsPermit(t *testing.T) {
	simulate(t, 30*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s, other := sim.service(core.InFlight(1), core.Daily(10, nil)), sim.service(core.InFlight(1))
		scripts, start := sim.Scripts(), time.Now()
		s.spend(t, "a", 1).Release()
		assert.Equal(t, 2, sim.Scripts()-scripts)
		assert.Equal(t, 60*ms, time.Since(start))

		long := s.spend(t, "a", 1)
		for time.Since(start) < time.Hour {
			time.Sleep(47 * time.Second)
			a, err := other.admit("a", 1)
			require.NoError(t, err)
			require.False(t, a.Allowed, "after %v", time.Since(start))
		}
		long.Release()
		assert.Zero(t, permitsHeld(t, other.Limiter))
	})
}

func TestFloodOfAFullKeyIsRefusedFromTheDenyCacheAndSoonSeesAFreedPermit(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		flooded, other := sim.service(core.InFlight(1)), sim.service(core.InFlight(1))
		running := other.spend(t, "a", 1)
		var refused atomic.Int64
		admitted := make(chan *core.Ticket, 1)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go together(16, func(int) {
			for ; ctx.Err() == nil; time.Sleep(ms) {
				if ticket, _ := flooded.Reserve(ctx, "a", 1); ticket.Decision().Allowed {
					admitted <- ticket
				} else {
					refused.Add(1)
				}
			}
		})
		time.Sleep(200 * ms)
		scripts, calls := sim.Scripts(), refused.Load()
		time.Sleep(220 * ms)
		assert.Less(t, sim.Scripts()-scripts, int(refused.Load()-calls)/50)

		running.Release()
		released := time.Now()
		ticket := <-admitted
		assert.LessOrEqual(t, time.Since(released), 15*ms)
		stop()
		time.Sleep(10 * ms)
		ticket.Release()
	})
}

func TestWaiterIsChargedOnceByAServerThatAnswersTooLate(t *testing.T) {
	simulateEveryMode(t, ms, func(t *testing.T, sim simulation) {
		s := sim.service(core.InFlight(1), core.Monthly(1_000_000, nil))
		running := s.spend(t, "a", 0)
		time.AfterFunc(500*ms, func() {
			sim.Lag(120 * ms)
			running.Release()
		})
		time.AfterFunc(4*time.Second, func() { sim.Lag(ms) })
		ticket, err := s.WaitReserve(t.Context(), "a", 1000)
		require.NoError(t, err)
		defer ticket.Release()
		require.Equal(t, sim.mode == core.FailLocal, ticket.Decision().Degraded, "only the fallback knows that the permit is free")
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 1000, s.used(t, "a", 1))
	})
}

func TestManyWaitersThatFollowAResetAreChargedOnceEach(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		const callers = 6000
		s := sim.service(core.FixedWindow(2*callers, time.Hour))
		sim.Slow(50 * time.Microsecond)
		s.spend(t, "a", 2*callers)
		time.AfterFunc(3*time.Second, func() { assert.NoError(t, s.Reset(t.Context(), "a")) })
		together(callers, func(i int) {
			time.Sleep(time.Duration(i/20) * 5 * ms)
			_, err := s.Wait(t.Context(), "a")
			assert.NoError(t, err)
		})
		usage, err := s.Usage(t.Context(), "a")
		require.NoError(t, err)
		assert.EqualValues(t, callers, usage[0].Used)
	})
}

// Each case has one call, since the store holds back those that come behind a call that is stuck.
func TestPermitsThatTimedOutCallsTookAreReleased(t *testing.T) {
	for name, c := range map[string]struct {
		timeOut  func(*testing.T, *service)
		requests int64
	}{
		"a renewal": {func(*testing.T, *service) { time.Sleep(time.Second) }, 1},
		"a decision": {func(t *testing.T, s *service) {
			_, err := s.Reserve(t.Context(), "a", 1)
			assert.ErrorIs(t, err, core.ErrUnavailable)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
				s := sim.service(core.InFlight(5), core.InFlight(5).PerMember(), core.Daily(100, nil)).as("ada")
				running := s.spend(t, "a", 1)
				time.Sleep(4500 * ms)
				sim.Freeze()
				c.timeOut(t, s)
				s.openBreaker(t)
				sim.Thaw()
				synctest.Wait()
				sim.Kill() // The late reply still comes, but the first tries to release its permits cannot be sent.
				time.Sleep(300 * ms)
				sim.Restart()
				time.Sleep(2500 * ms)
				running.Release()
				usage, err := s.Usage(t.Context(), "a")
				require.NoError(t, err)
				assert.Equal(t, []int64{0, 0, c.requests}, []int64{usage[0].Used, usage[1].Used, usage[2].Used}, "only the rate stays charged")
			})
		})
	}
}

// The store stops trying to release permits when it meets this error.
func TestClosedClientsErrorCanBeTold(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testredis.Start(t).Addr})
	l := strict(open(client), core.InFlight(1))
	assert.Zero(t, permitsHeld(t, l))
	require.NoError(t, client.Close())
	for range 5 { // The last calls meet an open breaker.
		_, err := l.Usage(t.Context(), "a")
		assert.ErrorIs(t, err, redis.ErrClosed)
	}
}
