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
func (p testPipe) recovers(t *testing.T) time.Duration {
	start := time.Now()
	for _, err := p.took(false); err != nil; _, err = p.took(false) {
		require.Less(t, time.Since(start), time.Minute)
		time.Sleep(ms)
	}
	return time.Since(start)
}

func TestBreakerOpensAfterThreeFailuresAndTriesOnceASecond(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		p.server.Freeze()
		var waitedAt []time.Duration
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(25 * ms) {
			at := time.Since(start)
			if took, err := p.took(false); took > 0 {
				assert.ErrorIs(t, err, pipe.ErrTimeout)
				waitedAt = append(waitedAt, at)
			} else {
				assert.ErrorContains(t, err, "not tried, since the last calls failed: redis: no answer")
				assert.False(t, pipe.MayHaveRun(err))
			}
			assert.True(t, p.Failing())
		}
		require.Len(t, waitedAt, 5)
		for i, gap := range []time.Duration{timeout, timeout, timeout + time.Second, timeout + time.Second} {
			assert.InDelta(t, gap, waitedAt[i+1]-waitedAt[i], float64(25*ms))
		}
		p.server.Thaw()
		assert.LessOrEqual(t, p.recovers(t), 2*ms, "a late reply closes the breaker")
		assert.False(t, p.Failing())
	})
}

func TestOnlyOneOfManyCallersTriesAnOpenBreaker(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		p.server.Freeze()
		for range 3 {
			_, _ = p.took(false)
		}
		time.Sleep(time.Second)
		waits := make([]time.Duration, 50)
		together(50, func(i int) { waits[i], _ = p.took(false) })
		assert.Len(t, slices.DeleteFunc(waits, func(d time.Duration) bool { return d == 0 }), 1)
	})
}

func TestBatchesThatFailTogetherCountOnce(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, p testPipe) {
		p.server.Freeze()
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			_, _ = p.took(false)
		})
		took, _ := p.took(false)
		assert.Positive(t, took, "the breaker is open")
	})
}

func TestSlowBatchThatOthersOvertookIsNoFailure(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, p testPipe) {
		p.server.DelayNext(0, time.Second)
		together(2, func(i int) {
			time.Sleep(time.Duration(i) * 10 * ms)
			_, err := p.took(false)
			assert.Equal(t, i == 0, err != nil)
		})
		assert.False(t, p.Failing())
	})
}

func TestDeadServerIsFoundSoonAfterItIsBack(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		p.server.Kill()
		for range 10 {
			_, err := p.took(false)
			assert.ErrorContains(t, err, "connection refused")
			assert.False(t, pipe.MayHaveRun(err))
		}
		p.server.Restart()
		assert.InDelta(t, 250*ms, p.recovers(t), float64(5*ms))
	})
}

func TestFailureIsForgottenAfterAMinuteWithoutCommands(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		p.server.Kill()
		_, _ = p.took(false)
		time.Sleep(59 * time.Second)
		assert.True(t, p.Failing())
		time.Sleep(time.Second)
		assert.False(t, p.Failing())
	})
}

func TestFrozenServerGetsNoMoreBatchesThanThePoolHasConnections(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		p.server.Freeze()
		before, _ := p.server.Counts()
		together(16, func(int) {
			for range 600 {
				_, _ = p.took(false)
				time.Sleep(100 * ms)
			}
		})
		after, _ := p.server.Counts()
		assert.Equal(t, 20, after-before)
	})
}

// A failover or a firewall can leave a pool's connections open at our end only.
func TestComesBackWhenThePooledConnectionsAreDead(t *testing.T) {
	simulate(t, 5*ms, 20, func(t *testing.T, p testPipe) {
		p.server.Blackhole()
		assert.Less(t, p.recovers(t), 2*timeout)
	})
}

func TestProbeThatIsAnsweredEndsTheOutageAndTheProbing(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		p := testPipe{pipe.New(server.Client(t, 80), timeout), server}
		server.Lag(ms)
		p.recovers(t)
		server.Blackhole()
		before, _ := server.Counts()
		_, err := p.took(false)
		require.ErrorIs(t, err, pipe.ErrTimeout)
		time.Sleep(timeout)
		assert.False(t, p.begin(t).Node.Failing(), "though no caller has had an answer")
		after, _ := server.Counts()
		assert.Equal(t, 3, after-before, "the batch, the probe that opens a connection, and one more")
	})
}

func TestComesBackWhenAFrozenServersAddressMoves(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		p := testPipe{pipe.New(server.Client(t, 10), timeout), server}
		server.Lag(ms)
		p.recovers(t)
		server.Freeze()
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(50 * ms) {
			_, _ = p.took(false)
		}
		server.Replace()
		assert.Less(t, p.recovers(t), 2*time.Second)
	})
}

func TestComesBackWhenTheServicesOwnConnectionsAreDead(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		client := server.Client(t, 80)
		p := testPipe{pipe.New(client, timeout), server}
		server.Lag(ms)
		together(50, func(int) {
			pipeline := client.Pipeline()
			pipeline.Do(t.Context(), "echo", "x")
			_, err := pipeline.Exec(t.Context())
			assert.NoError(t, err)
		})
		server.Blackhole()
		assert.Less(t, p.recovers(t), 3*timeout)
	})
}

func TestFrozenServerGetsOneDialAndFewProbes(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		cold, warm := testPipe{pipe.New(server.Client(t, 10), timeout), server}, testPipe{pipe.New(server.Client(t, 10), timeout), server}
		server.Lag(ms)
		warm.recovers(t)
		server.Freeze()
		costOf := func(p testPipe, callers int) [2]int {
			pipelines, dials := server.Counts()
			together(callers, func(i int) {
				time.Sleep(time.Duration(i) * ms)
				_, _ = p.took(false)
			})
			time.Sleep(time.Second)
			pipelinesAfter, dialsAfter := server.Counts()
			return [2]int{pipelinesAfter - pipelines, dialsAfter - dials}
		}
		assert.Equal(t, [2]int{8, 1}, costOf(cold, 3), "a fifth of the pool is left alone")
		assert.Equal(t, [2]int{1, 0}, costOf(cold, 1), "a server that is known to fail gets no dial")
		assert.Equal(t, [2]int{2, 0}, costOf(warm, 1), "probes open one connection at most")
	})
}

func TestAllConnectionsAreReadyOnceTheFirstCommandSucceeds(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		p := testPipe{pipe.New(server.Client(t, 20), timeout), server}
		server.Lag(30 * ms)
		p.recovers(t)
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			assert.NoError(t, p.echo(t.Context(), "x", false))
		})
	})
}

func TestIdleTLSConnectionIsProbedOnlyWhileTheServerIsNear(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		client := server.Client(t, 20)
		client.Options().TLSConfig = &tls.Config{}
		p := testPipe{pipe.New(client, timeout), server}
		for _, c := range []struct{ lag, want time.Duration }{{55 * ms, 55 * ms}, {5 * ms, 10 * ms}, {55 * ms, 55 * ms}} {
			server.Lag(c.lag)
			var took time.Duration
			for range 5 {
				time.Sleep(2 * time.Second)
				took, _ = p.took(false)
			}
			assert.Equal(t, c.want, took)
		}
	})
}

func TestSlowConnectionOpensTheOthersLaterOnToo(t *testing.T) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		p := testPipe{pipe.New(server.Client(t, 20), timeout), server}
		server.Kill()
		_, _ = p.took(false)
		server.Restart()
		server.Lag(40 * ms)
		p.recovers(t)
		time.Sleep(time.Second)
		together(32, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			assert.NoError(t, p.echo(t.Context(), "x", i%2 == 0))
		})
	})
}

func TestAnsweringMeansInTimeAndJustNow(t *testing.T) {
	simulate(t, 20*ms, 20, func(t *testing.T, p testPipe) {
		answeringAfter := func(wait time.Duration) bool {
			_, _ = p.took(false)
			node := p.begin(t).Node
			time.Sleep(wait)
			return node.Answering()
		}
		assert.True(t, answeringAfter(35*ms))
		assert.False(t, answeringAfter(75*ms))
		p.server.Lag(timeout + 20*ms)
		assert.False(t, answeringAfter(35*ms), "the reply has just come, but late")
	})
}
