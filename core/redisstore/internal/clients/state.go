package clients

import "github.com/sluice/sluice/core/internal/algorithm"

// State is what Redis holds for one step. Its times are the store's, in Unix microseconds.
type State struct {
	Now                   int64
	ByServer              bool      // Now is from the server's clock, and so tells the order of steps
	Counters              []Counter // one for each charge
	KeyBlock, MemberBlock int64     // when each ends
}

// Counter is one counter in Redis. Its rule's kind says which of the fields is in use.
type Counter struct {
	Window algorithm.Window
	Log    algorithm.Log
	Bucket algorithm.Bucket
}

// isBehind reports whether other has had more spent on it. Both are copies of
// one counter, so only one term of each sum is not zero.
func (c *Counter) isBehind(other *Counter) bool {
	if a, b := c.until(), other.until(); a != b {
		return a < b
	}
	return c.Window.Used+c.Log.Used-c.Bucket.Slack < other.Window.Used+other.Log.Used-other.Bucket.Slack
}

// until returns when all of the counter's units are back.
func (c *Counter) until() int64 {
	if c.Log.Used > 0 {
		return c.Log.Until()
	}
	return max(c.Window.End, c.Bucket.Until)
}
