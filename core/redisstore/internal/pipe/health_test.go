package pipe_test

import (
	"crypto/tls"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/redisstore/internal/pipe"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// recovers returns how long it takes until an echo succeeds.
func (l line) recovers(t *testing.T) time.Duration {
	start := time.Now()
	for _, err := l.took(false); err != nil; _, err = l.took(false) {
		require.Less(t, time.Since(start), time.Minute)
		time.Sleep(ms)
	}
	return time.Since(start)
}

func TestBreakerOpensAfterThreeFailuresAndTriesOnceASecond(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		l.far.Freeze()
		var waitedAt []time.Duration
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(25 * ms) {
			at := time.Since(start)
			if took, err := l.took(false); took > 0 {
				assert.ErrorIs(t, err, pipe.ErrTimeout)
				waitedAt = append(waitedAt, at)
			} else {
				assert.ErrorContains(t, err, "not tried, since the last calls failed: redis: no answer")
				assert.False(t, pipe.MayHaveRun(err))
			}
			assert.True(t, l.Failing())
		}
		require.Len(t, waitedAt, 5)
		for i, gap := range []time.Duration{timeout, timeout, timeout + time.Second, timeout + time.Second} {
			assert.InDelta(t, gap, waitedAt[i+1]-waitedAt[i], float64(25*ms))
		}
		l.far.Thaw()
		assert.LessOrEqual(t, l.recovers(t), 2*ms, "a late reply closes the breaker")
		assert.False(t, l.Failing())
	})
}

func TestOnlyOneOfManyCallersTriesAnOpenBreaker(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		l.far.Freeze()
		for range 3 {
			_, _ = l.took(false)
		}
		time.Sleep(time.Second)
		waits := make([]time.Duration, 50)
		together(50, func(i int) { waits[i], _ = l.took(false) })
		assert.Len(t, slices.DeleteFunc(waits, func(d time.Duration) bool { return d == 0 }), 1)
	})
}

func TestTripsThatFailTogetherCountOnce(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, l line) {
		l.far.Freeze()
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			_, _ = l.took(false)
		})
		took, _ := l.took(false)
		assert.Positive(t, took, "the breaker is open")
	})
}

func TestSlowTripThatOthersOvertookIsNoFailure(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, l line) {
		l.far.DelayNext(0, time.Second)
		together(2, func(i int) {
			time.Sleep(time.Duration(i) * 10 * ms)
			_, err := l.took(false)
			assert.Equal(t, i == 0, err != nil)
		})
		assert.False(t, l.Failing())
	})
}

func TestDeadServerIsFoundSoonAfterItIsBack(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		l.far.Kill()
		for range 10 {
			_, err := l.took(false)
			assert.ErrorContains(t, err, "connection refused")
			assert.False(t, pipe.MayHaveRun(err))
		}
		l.far.Restart()
		assert.InDelta(t, 250*ms, l.recovers(t), float64(5*ms))
	})
}

func TestFailureIsForgottenAfterAMinuteWithoutCommands(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		l.far.Kill()
		_, _ = l.took(false)
		time.Sleep(59 * time.Second)
		assert.True(t, l.Failing())
		time.Sleep(time.Second)
		assert.False(t, l.Failing())
	})
}

func TestFrozenServerGetsNoMoreTripsThanThePoolHasConnections(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		l.far.Freeze()
		before, _ := l.far.Counts()
		together(16, func(int) {
			for range 600 {
				_, _ = l.took(false)
				time.Sleep(100 * ms)
			}
		})
		after, _ := l.far.Counts()
		assert.Equal(t, 20, after-before)
	})
}

// A failover or a firewall can leave a pool's connections open at our end only.
func TestComesBackWhenThePooledConnectionsAreDead(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, l line) {
		l.far.Strand()
		assert.Less(t, l.recovers(t), 2*timeout)
	})
}

func TestProbeThatIsAnsweredEndsTheOutageAndTheProbing(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		l := line{pipe.New(far.Client(t, 80), timeout), far}
		far.Lag(ms)
		l.recovers(t)
		far.Strand()
		before, _ := far.Counts()
		_, err := l.took(false)
		require.ErrorIs(t, err, pipe.ErrTimeout)
		time.Sleep(timeout)
		assert.False(t, l.Begin(t.Context(), "name").Lane.Failing(), "though no caller has had an answer")
		after, _ := far.Counts()
		assert.Equal(t, 3, after-before, "the trip, the probe that opens a connection, and one more")
	})
}

func TestComesBackWhenAFrozenServersAddressMoves(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		l := line{pipe.New(far.Client(t, 10), timeout), far}
		far.Lag(ms)
		l.recovers(t)
		far.Freeze()
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(50 * ms) {
			_, _ = l.took(false)
		}
		far.Replace()
		assert.Less(t, l.recovers(t), 2*time.Second)
	})
}

func TestComesBackWhenTheServicesOwnConnectionsAreDead(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		client := far.Client(t, 80)
		l := line{pipe.New(client, timeout), far}
		far.Lag(ms)
		together(50, func(int) {
			pipeline := client.Pipeline()
			pipeline.Do(t.Context(), "echo", "x")
			_, err := pipeline.Exec(t.Context())
			assert.NoError(t, err)
		})
		far.Strand()
		assert.Less(t, l.recovers(t), 3*timeout)
	})
}

func TestFrozenServerGetsOneDialAndFewProbes(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		cold, warm := line{pipe.New(far.Client(t, 10), timeout), far}, line{pipe.New(far.Client(t, 10), timeout), far}
		far.Lag(ms)
		warm.recovers(t)
		far.Freeze()
		costOf := func(l line, callers int) [2]int {
			pipelines, dials := far.Counts()
			together(callers, func(i int) {
				time.Sleep(time.Duration(i) * ms)
				_, _ = l.took(false)
			})
			time.Sleep(time.Second)
			pipelinesAfter, dialsAfter := far.Counts()
			return [2]int{pipelinesAfter - pipelines, dialsAfter - dials}
		}
		assert.Equal(t, [2]int{8, 1}, costOf(cold, 3), "a fifth of the pool is left alone")
		assert.Equal(t, [2]int{1, 0}, costOf(cold, 1), "a server that is known to fail gets no dial")
		assert.Equal(t, [2]int{2, 0}, costOf(warm, 1), "probes open one connection at most")
	})
}

func TestAllConnectionsAreReadyOnceTheFirstCommandSucceeds(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		l := line{pipe.New(far.Client(t, 20), timeout), far}
		far.Lag(30 * ms)
		l.recovers(t)
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			assert.NoError(t, l.echo(t.Context(), "x", false))
		})
	})
}

func TestIdleTLSConnectionIsProbedOnlyWhileTheServerIsNear(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		client := far.Client(t, 20)
		client.Options().TLSConfig = &tls.Config{}
		l := line{pipe.New(client, timeout), far}
		for _, c := range []struct{ lag, want time.Duration }{{55 * ms, 55 * ms}, {5 * ms, 10 * ms}, {55 * ms, 55 * ms}} {
			far.Lag(c.lag)
			var took time.Duration
			for range 5 {
				time.Sleep(2 * time.Second)
				took, _ = l.took(false)
			}
			assert.Equal(t, c.want, took)
		}
	})
}

func TestSlowConnectionOpensTheOthersLaterOnToo(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		l := line{pipe.New(far.Client(t, 20), timeout), far}
		far.Kill()
		_, _ = l.took(false)
		far.Restart()
		far.Lag(40 * ms)
		l.recovers(t)
		time.Sleep(time.Second)
		together(32, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			assert.NoError(t, l.echo(t.Context(), "x", i%2 == 0))
		})
	})
}

func TestAnsweringMeansInTimeAndJustNow(t *testing.T) {
	simulate(t, 20*ms, 20, func(t *testing.T, l line) {
		answeringAfter := func(wait time.Duration) bool {
			_, _ = l.took(false)
			lane := l.Begin(t.Context(), "name").Lane
			time.Sleep(wait)
			return lane.Answering()
		}
		assert.True(t, answeringAfter(35*ms))
		assert.False(t, answeringAfter(75*ms))
		l.far.Lag(timeout + 20*ms)
		assert.False(t, answeringAfter(35*ms), "the reply has just come, but late")
	})
}
