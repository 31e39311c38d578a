package algorithm

// Fallback is what one of several replicas may give out of a [Window] whose store it cannot reach.
//
// Its promise: until the store's window ends, the replica admits its part of what the store last said
// was left, rounded up, and no more. It counts those units in a window of its own.
//
// Its trade-off: it cannot know what other replicas have spent since that answer.
//
// At 1,000 units an hour, on 2 replicas:
//
//	the store says   the replica's own count   it may still admit
//	nothing                                0                  500
//	900 used                               0                   50
//	is down                               30                   20
//	920 used                              30                   10
//	0 used, after a Reset                 30                  470
type Fallback struct {
	Snapshot Window // as the store last described it
	Whole    int64  // the N of the whole limit
	Replicas int64
}

// Part returns one replica's part of n units.
func Part(n, replicas int64) int64 {
	if n <= 0 {
		return 0
	}
	return (n-1)/replicas + 1
}

// Take decides a request on the replica's own window. r is its part of the whole limit.
// If both windows are open, they must have the same end.
func (f Fallback) Take(own Window, r *Rate, req Request) (Window, Outcome) {
	if f.Snapshot.usedAt(req.Now) == 0 {
		return own.Take(r, req)
	}
	out, left := Outcome{ResetAfter: duration(f.Snapshot.End - req.Now)}, Part(f.Whole-f.Snapshot.Used, f.Replicas)
	if own.usedAt(req.Now)+max(req.Cost, 1) > left {
		out.Wait = out.ResetAfter
	} else if req.Spend && req.Cost > 0 {
		own, out.Charged = f.Charge(own, r, req.Now, req.Cost)
	}
	out.Used = r.Capacity - left + own.usedAt(req.Now)
	return own, out
}

// Charge is [Window.Charge] for the replica's own window, which then ends with the store's.
func (f Fallback) Charge(own Window, r *Rate, now, units int64) (Window, int64) {
	own, charged := own.Charge(r, now, units)
	if f.Snapshot.usedAt(now) > 0 {
		own.End = f.Snapshot.End
	}
	return own, charged
}
