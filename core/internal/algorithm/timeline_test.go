package algorithm

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	us  = time.Microsecond
	ms  = time.Millisecond
	sec = time.Second
)

// row is a request and its whole answer. It is refused if it has a wait.
type row struct {
	at   time.Duration // since the Unix epoch
	cost int64
	rate *Rate // if the request brings another than the timeline's

	wait, delay time.Duration
	used        int64
	reset       time.Duration
}

func rate(kind Kind, n, capacity int64, period time.Duration) *Rate {
	r := NewRate(kind, n, capacity, period, Calendar{Zone: time.UTC})
	return &r
}

// counter is any algorithm's counter, with the step that decides.
type counter struct {
	window   Window
	log      Log
	bucket   Bucket
	maxDelay time.Duration
}

func newCounter() *counter { return &counter{maxDelay: math.MaxInt64} }

func (c *counter) take(r *Rate, req Request) (out Outcome, delay time.Duration) {
	switch r.Kind {
	case Sliding:
		c.log, out = c.log.Take(r, req)
	case Token:
		c.bucket, out = c.bucket.Take(r, req)
	case Leaky:
		c.bucket, out, delay = c.bucket.Pace(r, req, c.maxDelay)
	default:
		c.window, out = c.window.Take(r, req)
	}
	return out, delay
}

// play sends the rows' requests in order, and checks each answer.
func (c *counter) play(t *testing.T, usual *Rate, rows ...row) *counter {
	t.Helper()
	for i, row := range rows {
		r := usual
		if row.rate != nil {
			r = row.rate
		}
		want := Outcome{Wait: row.wait, Used: row.used, ResetAfter: row.reset}
		if row.wait == 0 {
			want.Charged = row.cost
		}
		got, delay := c.take(r, Request{Now: micros(row.at), Cost: row.cost, Spend: true})
		require.Equal(t, want, got, "row %d", i+1)
		require.Equal(t, row.delay, delay, "the delay in row %d", i+1)
	}
	return c
}

func TestAPeekSpendsNothing(t *testing.T) {
	for _, kind := range []Kind{Fixed, Sliding, Token, Leaky} {
		r, c := rate(kind, 2, 2, 10*sec), newCounter()
		c.take(r, Request{Cost: 1, Spend: true})
		for range 3 {
			out, _ := c.take(r, Request{Cost: 1})
			require.Equal(t, Outcome{Used: 1, ResetAfter: out.ResetAfter}, out, "kind %d", kind)
		}
	}
}

func TestACostOfZeroNeedsAUnitAndOneAboveTheCapacityNeedsAll(t *testing.T) {
	for _, kind := range []Kind{Fixed, Sliding, Token, Leaky} {
		r, c := rate(kind, 2, 2, 10*sec), newCounter()
		for _, step := range []struct {
			cost, used int64
			room       bool
		}{{0, 0, true}, {5, 5, true}, {0, 5, false}, {5, 5, false}} {
			out, _ := c.take(r, Request{Cost: step.cost, Spend: true})
			require.Equal(t, step.room, out.Wait == 0, "kind %d, %+v", kind, step)
			require.Equal(t, step.used, out.Used, "kind %d, %+v", kind, step)
		}
	}
}
