package clients

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// maxCached bounds an entry's deny cache. It is enough for its block and two plans with no limit
// in common.
const maxCached = 1 + 2*8

// Permits of an InFlight limit are released all the time, on every replica. So that counter is
// refreshed sooner than others, or a replica would refuse while permits are free.
// If it cannot be refreshed, as in an outage, it soon refuses nothing: its requests have probably ended.
const (
	inFlightInterval = interval / 10
	inFlightLifetime = time.Second
)

// Verdict is what a step came to.
type Verdict uint8

// A step that is no decision is neither admitted nor refused.
const (
	Neither Verdict = iota
	Admitted
	Refused
)

// denyCache holds the counters of a flooding key or member, as the server last reported them.
// Other replicas can only have spent more since, unless they gave units back. So what the cache
// refuses the server would refuse too, but only the server can admit.
type denyCache struct {
	cached []cachedCounter

	// A reply from before this replica's last Reset or refund would refuse too much.
	reset, refunded int64 // the count of replies at each
	refundedAt      int64 // the store's time at the refund

	// spare is how many more calls go to the server than the cached counters have room for. Some
	// must be refused there, since only that lets the cache refuse the backlog. Otherwise the
	// backlog of a bucket that refills quickly would time out. So spare grows with each admission,
	// until two calls in three are refused.
	spare int64
}

// cachedCounter is a counter or, under the zero name, a block, which is kept as a window's end.
type cachedCounter struct {
	Counter
	name           counterName
	received       int64         // the count of replies with the one that brought it
	sent           time.Duration // when that call was sent
	refreshStarted time.Duration // when a call was last told to refresh it
}

type counterName struct {
	name   string
	kind   core.Kind
	period time.Duration
}

func nameOf(r *core.Rule) counterName { return counterName{r.Name, r.Kind, r.Period} }

// moment is a time in a record's life, by its count of replies and by this process's clock.
type moment struct {
	replies int64
	at      time.Duration
}

func (r *record) now() moment { return moment{r.replies.count, time.Since(r.table.origin)} }

// replies is what a record's replies have said of the time.
type replies struct {
	count  int64
	latest time.Duration // when the latest came
	now    int64         // the store's time in it

	// offset is the store's time at the table's origin. It errs on the early side, so that
	// a wait that is worked out from it is never too short.
	offset int64
}

// Lookup fills in, from the deny cache, the state of a step that arrived at the given time. It
// reports whether the step's key is flooding. state.Now must be the store's time at the arrival,
// or negative if that is not known. Counters that are not cached are left unused.
//
// mustSend says that the step should go to the server whatever the state says, since a counter
// is missing from the cache or an interval old. That is not so for a member that is not flooding
// itself, or a flood that keeps changing its member would all reach the server.
func (t *Table) Lookup(id ID, step *core.Step, arrived time.Time, state *State) (flooding, mustSend bool) {
	sh := t.shardOf(id)
	sh.Lock()
	defer sh.Unlock()
	r := sh.records[id.key]
	if r == nil || !r.key.flooding {
		return false, false
	}
	at, member := arrived.Sub(t.origin), r.members[id.member]
	waited := at < r.replies.latest
	lookup := func(e *entry, name counterName, inFlight bool) Counter {
		if e == nil || !e.flooding {
			return Counter{}
		}
		cached := e.find(name)
		if cached == nil || inFlight && at-cached.sent >= inFlightLifetime {
			mustSend = true
			return Counter{}
		}
		refreshAfter := interval
		if inFlight {
			refreshAfter = inFlightInterval
		}
		// One call an interval is told to refresh the counter. If it then waits for a slot, and the
		// counter is still stale afterwards, it is told again.
		if at-cached.sent >= refreshAfter && (waited || at-cached.refreshStarted >= refreshAfter) {
			mustSend, cached.refreshStarted = true, max(cached.refreshStarted, at)
		}
		return cached.Counter
	}

	r.key.calls++
	if member != nil && member.flooding {
		member.calls++
	}
	if state.Now < 0 {
		state.Now = r.replies.offset + at.Microseconds()
	}
	if waited { // It is decided as of the reply that came meanwhile.
		state.Now = max(state.Now, r.replies.now)
	}
	state.KeyBlock = lookup(&r.key, counterName{}, false).Window.End
	state.MemberBlock = lookup(member, counterName{}, false).Window.End
	state.Counters = make([]Counter, len(step.Charges))
	for i := range step.Charges {
		rule := &step.Charges[i].Rule
		state.Counters[i] = lookup(r.owner(rule, member), nameOf(rule), rule.InFlight)
	}
	return true, mustSend
}

func (r *record) owner(rule *core.Rule, member *entry) *entry {
	if rule.PerMember {
		return member
	}
	return &r.key
}

// Update records the state that the call's step has left, and may keep a reference to it. It can
// be called after [Call.Leave], since a flood's first burst may get only late replies.
func (c *Call) Update(step *core.Step, after *State, verdict Verdict) {
	r, member := c.record, c.member
	r.shard.Lock()
	defer r.shard.Unlock()
	// Refusals of one call at a time do the server little harm. And once a call has left,
	// its record may have been dropped, and must not come back to life.
	suspect := verdict == Refused && c.concurrent
	if suspect && !c.left {
		r.watch(member)
	}
	r.replies.note(c.sent.at, time.Since(r.table.origin), after.Now)

	for _, e := range []*entry{&r.key, member} {
		e.answered = true
		if suspect {
			e.countRefusal()
		}
		if e.flooding && verdict == Admitted {
			e.spare = min(e.spare+2, keySlots)
		} else if verdict == Refused {
			e.spare = max(e.spare-1, 0)
		}
	}
	c.put(&r.key, counterName{}, Counter{Window: algorithm.Window{End: after.KeyBlock}}, c.mayPrecedeReset(&r.key), false)
	c.put(member, counterName{}, Counter{Window: algorithm.Window{End: after.MemberBlock}}, c.mayPrecedeReset(member), false)
	for i := range step.Charges {
		charge := &step.Charges[i]
		e := r.owner(&charge.Rule, member)
		c.put(e, nameOf(&charge.Rule), after.Counters[i], c.mayPrecedeReset(e) || c.mayPrecedeRefund(e, after), charge.Cost < 0)
	}
	for i := range step.Charges {
		if charge := &step.Charges[i]; charge.Cost < 0 {
			e := r.owner(&charge.Rule, member)
			e.refunded, e.refundedAt = r.replies.count, max(e.refundedAt, after.Now)
		}
	}
}

func (c *Call) mayPrecedeReset(e *entry) bool { return c.sent.replies < e.reset }

// mayPrecedeRefund goes by the server's clock if it can, since a busy key may always have a refund under way.
func (c *Call) mayPrecedeRefund(e *entry, after *State) bool {
	return c.sent.replies < e.refunded && (!after.ByServer || after.Now <= e.refundedAt)
}

// Invalidate is for a Reset. It empties the deny cache of the call's member, and if wholeKey is
// set that of its key.
func (c *Call) Invalidate(wholeKey bool) {
	r := c.record
	r.shard.Lock()
	defer r.shard.Unlock()
	r.replies.count++
	c.member.cached, c.member.reset = nil, r.replies.count
	if wholeKey {
		r.key.cached, r.key.reset = nil, r.replies.count
	}
}

// put caches a counter, unless the cached one is newer. Replies to calls that overlapped can
// come in either order. Of two such, the newer is the one that left more used. But a refund's
// reply that left less is always cached, which is safe.
func (c *Call) put(e *entry, name counterName, counter Counter, mayBeStale, isRefund bool) {
	if !e.flooding {
		return
	}
	old := e.find(name)
	if old == nil {
		if len(e.cached) == maxCached {
			e.cached = slices.Delete(e.cached, 0, 1)
		}
		e.cached = append(e.cached, cachedCounter{name: name, sent: c.sent.at}) // An unused counter refuses nothing.
		old = &e.cached[len(e.cached)-1]
	}
	overlapped, isBehind := c.sent.replies < old.received, counter.isBehind(&old.Counter)
	isOlder := mayBeStale || overlapped && isBehind
	if !isOlder || isRefund && isBehind {
		old.Counter, old.received, old.sent = counter, c.record.replies.count, max(old.sent, c.sent.at)
	}
}

func (d *denyCache) find(name counterName) *cachedCounter {
	for i := range d.cached {
		if d.cached[i].name == name {
			return &d.cached[i]
		}
	}
	return nil
}

// note is given the store's time in a reply, which it read between sent and received. The
// offset moves no more than it must, so that a slow reply does not stretch a promised wait.
func (r *replies) note(sent, received time.Duration, now int64) {
	r.count++
	r.latest, r.now = received, now
	r.offset = min(max(r.offset, now-received.Microseconds()), now-sent.Microseconds())
}
