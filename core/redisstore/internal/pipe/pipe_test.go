package pipe_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/redisstore/internal/pipe"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const (
	ms      = time.Millisecond
	timeout = 100 * ms
)

// testPipe is a pipe to a simulated server, on which the commands are echoes.
type testPipe struct {
	*pipe.Pipe
	server *testredis.StandIn
}

// simulate runs a test on a pipe whose connections are open.
func simulate(t *testing.T, lag time.Duration, poolSize int, test func(*testing.T, testPipe)) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, server *testredis.StandIn) {
		p := testPipe{pipe.New(server.Client(t, poolSize), timeout), server}
		server.Lag(timeout) // A slow first connection opens the others too.
		require.ErrorIs(t, p.echo(t.Context(), "cold", false), pipe.ErrTimeout)
		time.Sleep(2 * time.Second)
		server.Lag(lag)
		require.NoError(t, p.echo(t.Context(), "warm", false))
		time.Sleep(2 * time.Second)
		test(t, p)
	})
}

func (p testPipe) begin(t *testing.T) *pipe.Caller {
	caller, err := p.Begin(t.Context(), "name")
	assert.NoError(t, err)
	return caller
}

func (p testPipe) echo(ctx context.Context, text string, hot bool) error {
	caller, err := p.Begin(ctx, "name")
	if err != nil {
		return err
	}
	defer caller.End()
	return caller.Send(&pipe.Command{Args: []any{"echo"}, Body: []byte(text), Hot: hot, Receive: func(reply string) (bool, error) {
		if reply != text {
			panic("the reply " + reply + " was given to " + text)
		}
		return false, nil
	}})
}

// took returns how long an echo takes, and its error.
func (p testPipe) took(hot bool) (time.Duration, error) {
	start := time.Now()
	err := p.echo(context.Background(), "x", hot)
	return time.Since(start), err
}

// batchSizes returns the size of each batch that reached the server during f.
func (p testPipe) batchSizes(f func()) (sizes []int) {
	before := len(p.server.Batches())
	f()
	for _, batch := range p.server.Batches()[before:] {
		sizes = append(sizes, len(batch.Commands))
	}
	return sizes
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

// A command whose reply says "try again" just as its time is up must not wait once more.
func TestTimeoutStaysExpired(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		start, caller := time.Now(), p.begin(t)
		assert.ErrorIs(t, caller.Await(nil), pipe.ErrTimeout)
		assert.ErrorIs(t, caller.Backoff(), pipe.ErrTimeout)
		assert.Empty(t, p.batchSizes(func() {
			assert.ErrorIs(t, caller.Send(&pipe.Command{Args: []any{"echo"}}), pipe.ErrTimeout)
			assert.Equal(t, timeout, time.Since(start))
			time.Sleep(time.Second)
		}))
	})
}

func TestIdleProcessWaitsForNineOrTenTenthsOfTheTimeout(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		together(100, func(i int) {
			time.Sleep(time.Duration(i) * 3 * ms)
			start := time.Now()
			assert.ErrorIs(t, p.begin(t).Await(nil), pipe.ErrTimeout)
			assert.InDelta(t, 95*ms, time.Since(start), float64(5*ms))
		})
	})
}

func TestWhatIsReadyWinsOverTheTimeout(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, p testPipe) {
		caller, ready := p.begin(t), make(chan struct{})
		close(ready)
		time.Sleep(2 * timeout)
		for range 100 {
			require.NoError(t, caller.Await(ready))
		}
	})
}

func TestCallersOwnDeadlineHoldsAndIsNoFailure(t *testing.T) {
	simulate(t, 50*ms, 20, func(t *testing.T, p testPipe) {
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), 7*ms)
			start := time.Now()
			err := p.echo(ctx, "x", false)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.True(t, pipe.MayHaveRun(err))
			assert.Equal(t, 7*ms, time.Since(start))
		}
		assert.False(t, p.Failing())
	})
}

func TestFewCallersDoNotWaitForEachOther(t *testing.T) {
	simulate(t, 60*ms, 20, func(t *testing.T, p testPipe) {
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			took, err := p.took(false)
			assert.NoError(t, err)
			assert.Equal(t, 60*ms, took)
		})
	})
}

func TestManyCallersShareBatchesAndWaitAQuarterOfARoundTripAtMost(t *testing.T) {
	for _, hot := range []bool{false, true} {
		t.Run(strconv.FormatBool(hot), func(t *testing.T) {
			simulate(t, 40*ms, 20, func(t *testing.T, p testPipe) {
				batches := p.batchSizes(func() {
					together(400, func(i int) {
						time.Sleep(time.Duration(i) * ms / 2)
						took, err := p.took(hot)
						assert.NoError(t, err)
						assert.LessOrEqual(t, took, 50*ms)
					})
				})
				assert.Less(t, len(batches), 100)
			})
		})
	}
}

func TestNearServerGetsFewBatchesUntilAFullOneWaits(t *testing.T) {
	simulate(t, ms/2, 20, func(t *testing.T, p testPipe) {
		slowest := func(callers int) time.Duration {
			start := time.Now()
			together(callers, func(i int) {
				time.Sleep(time.Duration(i) * 10 * time.Nanosecond)
				assert.NoError(t, p.echo(t.Context(), "x", false))
			})
			return time.Since(start)
		}
		assert.Equal(t, []int{1, 1, 1, 17}, p.batchSizes(func() { slowest(20) }))
		assert.Less(t, slowest(1000), 2*ms)
	})
}

func TestHotCommandsHoldUpNoOthers(t *testing.T) {
	simulate(t, 20*ms, 20, func(t *testing.T, p testPipe) {
		together(5001, func(i int) {
			if i > 0 {
				_, _ = p.took(true)
				return
			}
			time.Sleep(ms)
			took, err := p.took(false)
			assert.NoError(t, err)
			assert.Equal(t, 20*ms, took)
		})
	})
}

func TestNormalAndHotQueuesTakeTurnsOnOneConnection(t *testing.T) {
	simulate(t, 10*ms, 1, func(t *testing.T, p testPipe) {
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * 3 * ms)
			for range 10 {
				took, err := p.took(i%2 == 0)
				assert.NoError(t, err)
				assert.LessOrEqual(t, took, 30*ms)
			}
		})
		batches := p.server.Batches()
		for i := 1; i < len(batches); i++ {
			assert.GreaterOrEqual(t, batches[i].At.Sub(batches[i-1].At), 10*ms, "two batches were in flight at once")
		}
	})
}

func TestOverloadedServerStillWorksForSomebody(t *testing.T) {
	simulate(t, 5*ms, 2, func(t *testing.T, p testPipe) {
		p.server.Slow(ms / 10) // 10,000 commands a second, of 20,000
		var lastHalf atomic.Int64
		together(12_000, func(i int) {
			time.Sleep(time.Duration(i) * ms / 20)
			if p.echo(t.Context(), "x", false) == nil && i >= 6000 {
				lastHalf.Add(1)
			}
		})
		assert.Greater(t, lastHalf.Load(), int64(2000), "one connection can carry about 2,150 in those 0.3 s")
	})
}

func TestAbandonedCommandsAreNotSent(t *testing.T) {
	simulate(t, ms, 1, func(t *testing.T, p testPipe) {
		hangUp := func(text string) error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
			defer cancel()
			return p.echo(ctx, text, false)
		}
		assert.Equal(t, []int{1, 1, 1}, p.batchSizes(func() {
			p.server.Freeze()
			assert.True(t, pipe.MayHaveRun(hangUp("holds the connection")))
			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, p.echo(t.Context(), "before", false)) })
			synctest.Wait()
			together(50, func(int) {
				err := hangUp("gives up")
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.False(t, pipe.MayHaveRun(err))
			})
			p.server.Thaw()
			wg.Wait()
			assert.NoError(t, p.echo(t.Context(), "after", false))
		}))
	})
}

func TestQueueIsBounded(t *testing.T) {
	simulate(t, ms, 1, func(t *testing.T, p testPipe) {
		p.server.Freeze()
		go p.took(false) //nolint:errcheck // It only holds the connection.
		synctest.Wait()
		var turnedAway atomic.Int64
		together(16_384+100, func(int) {
			if took, err := p.took(false); took == 0 && assert.ErrorIs(t, err, pipe.ErrQueueFull) {
				turnedAway.Add(1)
			}
		})
		assert.EqualValues(t, 100, turnedAway.Load())
	})
}
