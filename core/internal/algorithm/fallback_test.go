package algorithm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"
)

func TestPropertyFallbackTellsTrueTimes(t *testing.T) {
	seeded.Check(t, 2000, func(t *rapid.T) {
		window := func(most int64) Window {
			return Window{End: rapid.Int64Range(0, 6).Draw(t, "end"), Used: rapid.Int64Range(0, most).Draw(t, "used")}
		}
		s, own := Fallback{Snapshot: window(14), Whole: 12, Replicas: rapid.Int64Range(1, 3).Draw(t, "replicas")}, window(6)
		if s.Snapshot.usedAt(0) > 0 && own.End > 0 {
			own.End = s.Snapshot.End
		}
		part, cost := Part(s.Whole, s.Replicas), rapid.Int64Range(0, 7).Draw(t, "cost")
		r := NewRate(Fixed, part, part, 10*time.Microsecond, Calendar{})
		peek := func(now int64) Outcome {
			after, out := s.Take(own, &r, Request{Now: now, Cost: cost})
			require.Equal(t, own, after, "a peek spends nothing")
			return out
		}
		for now, first := int64(0), peek(0); now <= 6; now++ {
			require.Equal(t, duration(now) < first.Wait, peek(now).Wait > 0, "the wait, at %d", now)
			if duration(now) >= first.ResetAfter {
				require.Zero(t, peek(now).Used, "the reset, at %d", now)
			}
		}
		if after, out := s.Take(own, &r, Request{Cost: cost, Spend: true}); out.Charged > 0 && s.Snapshot.usedAt(0) > 0 {
			require.Equal(t, s.Snapshot.End, after.End, "what is admitted counts until the store's window ends")
		}
	})
}
