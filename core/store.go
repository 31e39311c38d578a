package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

var (
	// ErrUnavailable means that the store failed.
	ErrUnavailable = errors.New("sluice: store unavailable")

	// ErrBacklog comes with ErrUnavailable if that is no outage: the call timed out behind other calls
	// of its own key, or in a pause of this process. No [FailureMode] admits such a request. If one did,
	// a client could switch its limit off by sending enough at once. A [Store] says so by wrapping it.
	ErrBacklog = errors.New("no decision in time")
)

// Store keeps the counters of limiters and runs the algorithms on them, on a
// clock of its own. [MemoryStore] and package redisstore implement it, and
// package storetest checks an implementation against every rule.
//
// Each call is one atomic step over all the counters that its [Step] names.
// Calls come from many goroutines at once, and must not keep the Step's key or
// slice after they return.
//
// A store bounds the time of its own calls, and must not count on the context to
// end: a request may have no deadline, and [Ticket.Settle] passes a context that
// has neither a deadline nor a cancellation.
//
// An error that wraps [ErrUnavailable] says that the step was not carried out, so that the
// limiter can write it back later. After any other error it may have been, and is never repeated.
type Store interface {
	// Take decides a request. It is admitted if no enforced counter has a
	// Wait; then each counter without a Wait, shadow or not, is charged.
	//
	// A counter has room for a cost if that many units are left. A cost of 0
	// needs one unit, and a cost above the capacity needs them all.
	//
	// A bucket always keeps what was used. It moves to the rule's rate and
	// capacity if it admits the request, or else if that rate is faster.
	//
	// A request whose key or member is blocked is refused. If neither is, each rule
	// with a Ban that has too few units left blocks the key, or if it is PerMember the
	// member. Every enforced counter's Wait lasts at least until both blocks end.
	Take(context.Context, Step) (Result, error)

	// Adjust settles: it adds each positive Cost whether or not there is room,
	// and gives back each negative one to the charge that its Mark names. It reports
	// Charged and Mark, and what Peek would say of each counter afterwards.
	//
	// A token bucket gives back no more than it would have in use now if nothing had come after
	// that charge, at the faster of its rates then and now. The Mark for the rest has the refund taken out.
	Adjust(context.Context, Step) (Result, error)

	// Peek changes nothing. It reports the blocks, each counter's Used and ResetAfter,
	// and a sliding window's Wait for one unit.
	Peek(context.Context, Step) (Result, error)

	// Reset forgets the member's counters and block and, if the member is "", the key's.
	Reset(context.Context, Step) error

	// Block blocks the member, or if that is "" the key, for Step.Block, and reports both
	// blocks. Of several blocks on one of them, the latest end wins. It changes no counter,
	// and its outcomes are not read.
	Block(context.Context, Step) (Result, error)
}

// Step names the counters of one key, and what to do with each. A counter is
// identified by Limiter, Key, and its rule's Name, Kind, Period and PerMember; if
// that is set, by Member too. A block is identified by Limiter and Key, and on a
// member by Member too.
type Step struct {
	Limiter string
	Key     string   // may be a secret
	Member  string   // may be a secret too
	Charges []Charge // 1 to 8, with different names

	// MaxDelay is the longest Delay that Take may give an enforced leaky
	// bucket's request. With a longer one the counter has no room.
	MaxDelay time.Duration

	// Until, if it is not zero, keeps a late Adjust out of a later window. From then on, by the
	// store's clock, the step changes nothing. A window of [KindFixed] that it opens ends by then.
	Until time.Time

	Block time.Duration // only in Block: how long to block, in whole microseconds
}

// Charge is one counter's part of a [Step].
type Charge struct {
	Rule
	Cost int64 // at most 10^15 either way; negative only in Adjust
	Mark Mark  // with a negative Cost: from the Outcome that charged it
}

// Mark is a store's own note of where it put a charge, so that a refund never reaches a later
// window, the middle of a queue, or units that a token bucket has refilled since. Limiters only hand it back.
type Mark [3]int64

// Result is what a [Step] came to.
type Result struct {
	Now      time.Time // the store's clock
	Outcomes []Outcome // one for each Charge, in order

	KeyBlock, MemberBlock time.Duration // how much longer each is blocked, after the step

	Source Source

	// Replicas is how many processes use the store under the step's Limiter, or 0 if the
	// store does not know. Take may report it beside an error too.
	Replicas int
}

// Source says where a [Result] came from. A store that has one server and no cache leaves it zero.
type Source uint8

const (
	// SourceHealthy is a store that works. Only such an answer ends an outage.
	SourceHealthy Source = iota
	// SourceImpaired is a working part of a store of which another part is failing, such as one node of a cluster.
	SourceImpaired
	// SourceCache is a refusal by what a server said earlier. A limiter learns nothing from it.
	SourceCache
)

// Outcome is one counter's part of a [Result], in whole microseconds.
type Outcome struct {
	Wait       time.Duration // until there is room for the cost; 0 if there is now
	Delay      time.Duration // leaky bucket: the queue ahead, even without room
	Used       int64         // units in use after the step, debt included
	ResetAfter time.Duration // until nothing is used
	NextAfter  time.Duration // sliding window that was just used up: until a unit is back
	Charged    int64         // units added: the cost, or less where debt saturates
	Mark       Mark          // for giving them back; after a refund, for the rest, and unchanged if it was not taken
}

// Rule is a valid [Limit] with its defaults filled in, as a [Store] sees it.
type Rule struct {
	Name      string
	Kind      Kind
	N         int64          // units in a Period
	Capacity  int64          // a bucket's burst, otherwise N
	Period    time.Duration  // whole microseconds; zero on the calendar
	Location  *time.Location // only on the calendar
	From      time.Time      // the calendar's anchor, in UTC; zero for none
	Shadow    bool
	PerMember bool
	Ban       time.Duration // whole microseconds; zero for none

	// InFlight marks the sliding window whose units are the permits of running requests. The
	// limiter charges and refunds them, so a store need not tell it from any other.
	InFlight bool
}

// WindowEnd returns when a window of this rule that opens at t ends: on the
// calendar, at the first renewal after t; otherwise t + Period.
func (r Rule) WindowEnd(t time.Time) time.Time {
	if !r.Kind.calendar() {
		return t.Add(r.Period)
	}
	return r.calendar().NextRenewal(algorithm.Kind(r.Kind), t)
}

func (r *Rule) rate() algorithm.Rate {
	return algorithm.NewRate(algorithm.Kind(r.Kind), r.N, r.Capacity, r.Period, r.calendar())
}

func (r *Rule) calendar() algorithm.Calendar {
	return algorithm.Calendar{Zone: r.Location, From: r.From}
}

// Kind is a limit's algorithm.
type Kind uint8

// The kinds, one for each constructor of a [Limit].
const (
	KindFixed Kind = iota + 1
	KindSliding
	KindToken
	KindLeaky
	KindDaily
	KindMonthly
	KindWeekly
)

// String returns "fixed", "sliding", "token", "leaky", "daily", "monthly" or "weekly".
func (k Kind) String() string {
	if k < KindFixed || k > KindWeekly {
		return fmt.Sprintf("Kind(%d)", k)
	}
	return [...]string{"fixed", "sliding", "token", "leaky", "daily", "monthly", "weekly"}[k-KindFixed]
}

func (k Kind) bucket() bool { return algorithm.Kind(k).IsBucket() }

func (k Kind) calendar() bool { return algorithm.Kind(k).IsCalendar() }
