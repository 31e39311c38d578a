package algorithm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"
)

func TestFallbacksWorkedExample(t *testing.T) {
	whole := NewRate(Fixed, 1000, 1000, time.Hour, Calendar{})
	for _, c := range []struct{ said, own, left int64 }{{0, 0, 500}, {900, 0, 50}, {900, 30, 20}, {930, 0, 35}, {1200, 0, 0}} {
		f := Fallback{Snapshot{Rest: Window{End: 60e6, Used: c.said}}, &whole, 2}
		assert.Equal(t, c.left, 1000-f.Combine(Outcome{Used: c.own}, 0, 0).Used, "%+v", c)
		if c.said > 0 {
			assert.Equal(t, time.Minute, f.Combine(Outcome{Used: c.own}, 0, c.left+1).Wait, "%+v", c)
			assert.Equal(t, c.left > 0, f.Combine(Outcome{Used: c.own}, 0, c.left).Wait == 0, "%+v", c)
		}
	}
}

func TestSnapshotsWorkedExample(t *testing.T) {
	for kind, want := range map[Kind][]int64{Fixed: {100, 100, 0}, Token: {100, 50, 0}, Sliding: {100, 99, 0}} {
		r := NewRate(kind, 100, 100, time.Minute, Calendar{})
		s := NewSnapshot(&r, 0, 1, Outcome{Wait: 10 * time.Second, Used: 100, ResetAfter: time.Minute})
		assert.Equal(t, want, []int64{s.UsedAt(&r, 0), s.UsedAt(&r, 30e6), s.UsedAt(&r, 60e6)}, "kind %d", kind)
	}
}

// A bucket's ResetAfter is rounded up, so its snapshot can be a microsecond behind.
func TestPropertySnapshotCountsNoLessAndPromisesNoMoreThanItsCounter(t *testing.T) {
	promises := 0
	seeded.Check(t, 2000, func(t *rapid.T) {
		n := rapid.Int64Range(1, 12).Draw(t, "n")
		r := NewRate(rapid.SampledFrom([]Kind{Fixed, Sliding, Token}).Draw(t, "kind"), n, n, time.Second, Calendar{})
		var (
			w   Window
			l   Log
			b   Bucket
			s   Snapshot
			now int64
		)
		take := func(req Request) (out Outcome) {
			switch r.Kind {
			case Fixed:
				w, out = w.Take(&r, req)
			case Sliding:
				l, out = l.Take(&r, req)
			default:
				b, out = b.Take(&r, req)
			}
			return out
		}
		for range 12 {
			cost := rapid.Int64Range(0, n).Draw(t, "cost")
			now += rapid.Int64Range(0, 300_000).Draw(t, "later")
			truth, promise := take(Request{Now: now, Cost: cost}), s.Promise(&r, now, cost)
			require.GreaterOrEqual(t, s.UsedAt(&r, now), truth.Used)
			require.LessOrEqual(t, promise, truth.Wait+time.Microsecond)
			if r.Kind != Sliding {
				require.GreaterOrEqual(t, promise, truth.Wait)
			}
			if promise > 0 {
				promises++
			}
			s = NewSnapshot(&r, now, cost, take(Request{Now: now, Cost: cost, Spend: true}))
		}
	})
	assert.Greater(t, promises, 1000)
}
