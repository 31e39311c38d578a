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

// line is a pipe to a stand-in, on which the commands are echoes.
type line struct {
	*pipe.Pipe
	far *testredis.StandIn
}

// simulate runs a test on a line whose connections are open.
func simulate(t *testing.T, lag time.Duration, poolSize int, test func(*testing.T, line)) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, far *testredis.StandIn) {
		l := line{pipe.New(far.Client(t, poolSize), timeout), far}
		far.Lag(timeout) // A slow first connection opens the others too.
		require.ErrorIs(t, l.echo(t.Context(), "cold", false), pipe.ErrTimeout)
		time.Sleep(2 * time.Second)
		far.Lag(lag)
		require.NoError(t, l.echo(t.Context(), "warm", false))
		time.Sleep(2 * time.Second)
		test(t, l)
	})
}

func (l line) echo(ctx context.Context, text string, crowded bool) error {
	caller := l.Begin(ctx, "name")
	defer caller.End()
	return caller.Send(&pipe.Command{Args: []any{"echo"}, Body: []byte(text), Crowded: crowded, Receive: func(reply string) (bool, error) {
		if reply != text {
			panic("the reply " + reply + " was given to " + text)
		}
		return false, nil
	}})
}

// took returns how long an echo takes, and its error.
func (l line) took(crowded bool) (time.Duration, error) {
	start := time.Now()
	err := l.echo(context.Background(), "x", crowded)
	return time.Since(start), err
}

// tripsOf returns how many commands each trip had that reached the server during f.
func (l line) tripsOf(f func()) (sizes []int) {
	before := len(l.far.Trips())
	f()
	for _, trip := range l.far.Trips()[before:] {
		sizes = append(sizes, len(trip.Commands))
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
func TestPatienceStaysUsedUp(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		start, caller := time.Now(), l.Begin(t.Context(), "name")
		assert.ErrorIs(t, caller.Await(nil), pipe.ErrTimeout)
		assert.ErrorIs(t, caller.Pause(), pipe.ErrTimeout)
		assert.Empty(t, l.tripsOf(func() {
			assert.ErrorIs(t, caller.Send(&pipe.Command{Args: []any{"echo"}}), pipe.ErrTimeout)
			assert.Equal(t, timeout, time.Since(start))
			time.Sleep(time.Second)
		}))
	})
}

func TestIdleProcessWaitsForNineOrTenTenthsOfTheTimeout(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		together(100, func(i int) {
			time.Sleep(time.Duration(i) * 3 * ms)
			start := time.Now()
			assert.ErrorIs(t, l.Begin(t.Context(), "name").Await(nil), pipe.ErrTimeout)
			assert.InDelta(t, 95*ms, time.Since(start), float64(5*ms))
		})
	})
}

func TestWhatIsReadyWinsOverTheTimeout(t *testing.T) {
	simulate(t, ms, 20, func(t *testing.T, l line) {
		caller, ready := l.Begin(t.Context(), "name"), make(chan struct{})
		close(ready)
		time.Sleep(2 * timeout)
		for range 100 {
			require.NoError(t, caller.Await(ready))
		}
	})
}

func TestCallersOwnDeadlineHoldsAndIsNoFailure(t *testing.T) {
	simulate(t, 50*ms, 20, func(t *testing.T, l line) {
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), 7*ms)
			start := time.Now()
			err := l.echo(ctx, "x", false)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.True(t, pipe.MayHaveRun(err))
			assert.Equal(t, 7*ms, time.Since(start))
		}
		assert.False(t, l.Failing())
	})
}

func TestFewCallersDoNotWaitForEachOther(t *testing.T) {
	simulate(t, 60*ms, 20, func(t *testing.T, l line) {
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			took, err := l.took(false)
			assert.NoError(t, err)
			assert.Equal(t, 60*ms, took)
		})
	})
}

func TestManyCallersShareTripsAndWaitAQuarterOfOneAtMost(t *testing.T) {
	for _, crowded := range []bool{false, true} {
		t.Run(strconv.FormatBool(crowded), func(t *testing.T) {
			simulate(t, 40*ms, 20, func(t *testing.T, l line) {
				trips := l.tripsOf(func() {
					together(400, func(i int) {
						time.Sleep(time.Duration(i) * ms / 2)
						took, err := l.took(crowded)
						assert.NoError(t, err)
						assert.LessOrEqual(t, took, 50*ms)
					})
				})
				assert.Less(t, len(trips), 100)
			})
		})
	}
}

func TestNearServerGetsFewTripsUntilAFullOneWaits(t *testing.T) {
	simulate(t, ms/2, 20, func(t *testing.T, l line) {
		slowest := func(callers int) time.Duration {
			start := time.Now()
			together(callers, func(i int) {
				time.Sleep(time.Duration(i) * 10 * time.Nanosecond)
				assert.NoError(t, l.echo(t.Context(), "x", false))
			})
			return time.Since(start)
		}
		assert.Equal(t, []int{1, 1, 1, 17}, l.tripsOf(func() { slowest(20) }))
		assert.Less(t, slowest(1000), 2*ms)
	})
}

func TestCrowdedCommandsHoldUpNoOthers(t *testing.T) {
	simulate(t, 20*ms, 20, func(t *testing.T, l line) {
		together(5001, func(i int) {
			if i > 0 {
				_, _ = l.took(true)
				return
			}
			time.Sleep(ms)
			took, err := l.took(false)
			assert.NoError(t, err)
			assert.Equal(t, 20*ms, took)
		})
	})
}

func TestTracksTakeTurnsOnOneConnection(t *testing.T) {
	simulate(t, 10*ms, 1, func(t *testing.T, l line) {
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * 3 * ms)
			for range 10 {
				took, err := l.took(i%2 == 0)
				assert.NoError(t, err)
				assert.LessOrEqual(t, took, 30*ms)
			}
		})
		trips := l.far.Trips()
		for i := 1; i < len(trips); i++ {
			assert.GreaterOrEqual(t, trips[i].At.Sub(trips[i-1].At), 10*ms, "two trips were under way at once")
		}
	})
}

func TestOverloadedServerStillWorksForSomebody(t *testing.T) {
	simulate(t, 5*ms, 2, func(t *testing.T, l line) {
		l.far.Slow(ms / 10) // 10,000 commands a second, of 20,000
		var lastHalf atomic.Int64
		together(12_000, func(i int) {
			time.Sleep(time.Duration(i) * ms / 20)
			if l.echo(t.Context(), "x", false) == nil && i >= 6000 {
				lastHalf.Add(1)
			}
		})
		assert.Greater(t, lastHalf.Load(), int64(2000), "one connection can carry about 2,150 in those 0.3 s")
	})
}

func TestAbandonedCommandsAreNotSent(t *testing.T) {
	simulate(t, ms, 1, func(t *testing.T, l line) {
		hangUp := func(text string) error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
			defer cancel()
			return l.echo(ctx, text, false)
		}
		assert.Equal(t, []int{1, 1, 1}, l.tripsOf(func() {
			l.far.Freeze()
			assert.True(t, pipe.MayHaveRun(hangUp("holds the connection")))
			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, l.echo(t.Context(), "before", false)) })
			synctest.Wait()
			together(50, func(int) {
				err := hangUp("gives up")
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.False(t, pipe.MayHaveRun(err))
			})
			l.far.Thaw()
			wg.Wait()
			assert.NoError(t, l.echo(t.Context(), "after", false))
		}))
	})
}

func TestQueueIsBounded(t *testing.T) {
	simulate(t, ms, 1, func(t *testing.T, l line) {
		l.far.Freeze()
		go l.took(false) //nolint:errcheck // It only holds the connection.
		synctest.Wait()
		var turnedAway atomic.Int64
		together(16_384+100, func(int) {
			if took, err := l.took(false); took == 0 && assert.ErrorIs(t, err, pipe.ErrQueueFull) {
				turnedAway.Add(1)
			}
		})
		assert.EqualValues(t, 100, turnedAway.Load())
	})
}
