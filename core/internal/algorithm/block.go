package algorithm

import "time"

// Blocks is how long a request is kept out whatever its counters say, by a block
// on its whole key and by one on its member. Zero means that there is no such block.
//
// A ban is a block that a limit starts by itself, when a request finds no room.
// With a limit of 2 in 10 s and a ban of 60 s:
//
//	time  answer     the block
//	 0 s  admitted
//	 1 s  admitted
//	 2 s  wait 60 s  starts, and will end at 62 s
//	30 s  wait 32 s  is not extended, although the request is refused
//	62 s  admitted   has ended
type Blocks struct {
	Key, Member time.Duration
}

// Wait returns how long it is until both blocks have ended.
func (b Blocks) Wait() time.Duration { return max(b.Key, b.Member) }

// With adds a block of length d on the member, or else on the key. Blocks never
// add up: the latest end wins.
func (b Blocks) With(onMember bool, d time.Duration) Blocks {
	if onMember {
		b.Member = max(b.Member, d)
	} else {
		b.Key = max(b.Key, d)
	}
	return b
}

// BlockLeft returns how long a block that ends at the given time still lasts.
func BlockLeft(end, now int64) time.Duration { return duration(max(end-now, 0)) }

// EarnsBan reports whether a request that found so many units in use has no room.
// One that is refused only because a queue is too long for its deadline earns no ban.
func (r *Rate) EarnsBan(used, cost int64) bool { return used > r.mostUsed(cost) }
