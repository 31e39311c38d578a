package algorithm

import "time"

// Fallback is what one of several replicas may give out of a counter whose store it cannot reach.
//
// Its promise: the replica admits its part of what the [Snapshot] leaves, rounded up, and no
// more. It counts those units in a counter of its own, which has its part of the whole limit.
//
// Its trade-off: it cannot know what other replicas have spent since the store's answer.
//
// At 1,000 units an hour, on 2 replicas:
//
//	the snapshot  the replica's own count  it may still admit
//	none                                0                 500
//	900 used                            0                  50
//	900 used                           30                  20
//	930 used                            0                  35
type Fallback struct {
	Snapshot
	Whole    *Rate
	Replicas int64
}

// Part returns one replica's part of n units.
func Part(n, replicas int64) int64 {
	if n <= 0 {
		return 0
	}
	return (n-1)/replicas + 1
}

// Lead returns how far ahead of now the replica's own counter must be read. A bucket gets the
// snapshot's units back first, and only then the replica's, or it would refill twice as fast.
func (f Fallback) Lead(now int64) time.Duration {
	if !f.Whole.Kind.IsBucket() {
		return 0
	}
	return f.until(f.Whole, now, 0)
}

// Combine adds the snapshot to what the replica's own counter, read [Fallback.Lead] ahead, has said of
// cost. The result is in terms of the whole limit, of which the other replicas' parts count as used.
func (f Fallback) Combine(own Outcome, now, cost int64) Outcome {
	out, lead, said := own, f.Lead(now), f.UsedAt(f.Whole, now)
	if out.Wait > 0 {
		out.Wait += lead
	}
	room := Part(f.Whole.Capacity-said, f.Replicas)
	if needs := own.Used - own.Charged + max(cost, 1); said > 0 && needs > room {
		var most int64 // how many units the snapshot may have in use for this replica's part to be enough
		if needs <= Part(f.Whole.Capacity, f.Replicas) {
			most = f.Whole.Capacity - (needs-1)*f.Replicas - 1
		}
		out.Wait = max(out.Wait, f.until(f.Whole, now, most))
	}
	out.Used, out.ResetAfter = f.Whole.Capacity-room+own.Used, max(lead+own.ResetAfter, f.until(f.Whole, now, 0))
	return out
}

// Follow makes the replica's own window end with the store's, if that is open.
func (f Fallback) Follow(own Window, now int64) Window {
	if f.Rest.usedAt(now) > 0 {
		own.End = f.Rest.End
	}
	return own
}

// Move returns a bucket that has in use at one time what this one has at another.
func (b Bucket) Move(from, to int64) Bucket {
	if _, ticks := b.ticksAt(from); !ticks.isZero() {
		return newBucket(b.Rate, to, ticks)
	}
	return Bucket{}
}
