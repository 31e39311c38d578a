package algorithm

import "time"

// Pace is the leaky bucket, in the form that delays requests as well as counting them.
//
// Its promise: requests go on evenly, at N units each Period. It admits what
// [Bucket.Take] does, but reads the units in use as a queue ahead of the request,
// and returns the delay until those have drained. A request's own cost delays
// only those behind it.
//
// Its trade-off: nothing downstream sees a burst, but requests have to be held.
//
// At 1 unit each 2 s, with a capacity of 3:
//
//	time  queue ahead  cost  answer                   goes on at
//	 0 s            0     1  admitted, no delay              0 s
//	 0 s            1     1  admitted, delay 2 s             2 s
//	 0 s            2     1  admitted, delay 4 s             4 s
//	 0 s            3     1  wait 2 s, and ask again
//	 3 s          1.5     1  admitted, delay 3 s             6 s
//
// A request whose delay would be over maxDelay has no room either, and its Wait
// lasts until the queue is short enough. That delay is reckoned at the request's
// own rate. For a refused request, the delay returned only says how long the queue is.
//
// When the rate changes, those in the queue keep their times, so new requests may
// go on among them.
func (b Bucket) Pace(r *Rate, req Request, maxDelay time.Duration) (_ Bucket, out Outcome, delay time.Duration) {
	_, ahead := b.ticksAt(req.Now)
	longest := mul(micros(max(maxDelay, 0)), r.N) // the longest queue that drains in time
	tooLong := longest.less(ahead)
	req.Spend = req.Spend && !tooLong
	b, out = b.Take(r, req)
	if ahead.isZero() {
		return b, out, 0
	}
	if tooLong {
		out.Wait = max(out.Wait, b.waitFor(longest, req.Now))
	}
	return b, out, duration(b.Rate.byN.divUp(ahead))
}

// Leave gives back units of the last request in the queue, which is the one
// whose mark is still the bucket's. For any other it does nothing: those behind
// have been given their times, and a newcomer would share a time with one of them.
// To give back more of the same request later, pass the mark that it returns.
func (b Bucket) Leave(now, units int64, mark Mark) (Bucket, Mark) {
	if mark != b.Mark() {
		return b, mark
	}
	b = b.Drain(now, units)
	return b, b.Mark()
}
