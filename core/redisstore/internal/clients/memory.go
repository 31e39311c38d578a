package clients

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// maxCopies bounds a party's memory. It is enough for its block and two plans with no limit in common.
const maxCopies = 1 + 2*8

// Places under an InFlight limit come back all the time, on every replica. So a copy of that
// counter is renewed sooner than others, or a replica would refuse while places are free.
const placesInterval = interval / 10

// Verdict is what a step came to.
type Verdict uint8

// A step that is no decision is neither admitted nor refused.
const (
	Neither Verdict = iota
	Admitted
	Refused
)

// memory is what the server last said of a flooding party. Other replicas can only have
// spent more since, unless they gave units back. So what a copy refuses the server would
// refuse too, but only the server can admit.
type memory struct {
	copies []counterCopy

	// A reply from before this replica's last Reset or refund would refuse too much.
	reset, refunded int64 // the count of replies at each
	refundedAt      int64 // the store's time at the refund

	// spare is how many more calls go to the server than the copies have room for. Some
	// must be refused there, since only that lets the backlog be refused from memory;
	// otherwise that of a bucket that refills quickly would time out. So it grows with
	// each admission, until two calls in three are refused.
	spare int64
}

// counterCopy is a counter or, under the zero name, a block, which is kept as a window's end.
type counterCopy struct {
	Counter
	name     counterName
	received int64         // the count of replies with the one that brought it
	sent     time.Duration // when that call left
	asked    time.Duration // when a call was last told to renew it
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

// Recall fills in the state of a step that arrived at the given time, and reports whether
// its key is flooding. state.Now must be the store's time then, or negative if that is not
// known. Counters that are not remembered are left unused.
//
// mustAsk says that the server should hear of the step whatever the state says, since a copy
// is missing or an interval old. That is not so for a member that is not flooding itself,
// or a flood that keeps changing its member would all reach the server.
func (t *Table) Recall(id ID, step *core.Step, arrived time.Time, state *State) (flooding, mustAsk bool) {
	sh := t.shardOf(id)
	sh.Lock()
	defer sh.Unlock()
	r := sh.records[id.key]
	if r == nil || !r.key.flooding {
		return false, false
	}
	at, member := arrived.Sub(t.origin), r.members[id.member]
	waited := at < r.replies.latest
	recall := func(p *party, name counterName, renewAfter time.Duration) Counter {
		if p == nil || !p.flooding {
			return Counter{}
		}
		known := p.find(name)
		if known == nil {
			mustAsk = true
			return Counter{}
		}
		// One call an interval is told to ask. It is told again after a wait, if that has not renewed the copy.
		if at-known.sent >= renewAfter && (waited || at-known.asked >= renewAfter) {
			mustAsk, known.asked = true, max(known.asked, at)
		}
		return known.Counter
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
	state.KeyBlock = recall(&r.key, counterName{}, interval).Window.End
	state.MemberBlock = recall(member, counterName{}, interval).Window.End
	state.Counters = make([]Counter, len(step.Charges))
	for i := range step.Charges {
		rule, renewAfter := &step.Charges[i].Rule, interval
		if rule.InFlight {
			renewAfter = placesInterval
		}
		state.Counters[i] = recall(r.owner(rule, member), nameOf(rule), renewAfter)
	}
	return true, mustAsk
}

func (r *record) owner(rule *core.Rule, member *party) *party {
	if rule.PerMember {
		return member
	}
	return &r.key
}

// Learn notes the state that the visit's step has left, which it may keep. It can be called
// after [Visit.Leave], since a flood's first burst may get only late replies.
func (v *Visit) Learn(step *core.Step, after *State, verdict Verdict) {
	r, member := v.record, v.member
	r.shard.Lock()
	defer r.shard.Unlock()
	// Refusals of one call at a time do the server little harm. And once a visit has left,
	// its record may have been dropped, and must not come back to life.
	suspect := verdict == Refused && v.amongOthers
	if suspect && !v.left {
		r.watch(member)
	}
	r.replies.note(v.sent.at, time.Since(r.table.origin), after.Now)

	for _, p := range []*party{&r.key, member} {
		p.answered = true
		if suspect {
			p.countRefusal()
		}
		if p.flooding && verdict == Admitted {
			p.spare = min(p.spare+2, keyPlaces)
		} else if verdict == Refused {
			p.spare = max(p.spare-1, 0)
		}
	}
	v.keep(&r.key, counterName{}, Counter{Window: algorithm.Window{End: after.KeyBlock}}, v.mayPrecedeReset(&r.key), false)
	v.keep(member, counterName{}, Counter{Window: algorithm.Window{End: after.MemberBlock}}, v.mayPrecedeReset(member), false)
	for i := range step.Charges {
		charge := &step.Charges[i]
		p := r.owner(&charge.Rule, member)
		v.keep(p, nameOf(&charge.Rule), after.Counters[i], v.mayPrecedeReset(p) || v.mayPrecedeRefund(p, after), charge.Cost < 0)
	}
	for i := range step.Charges {
		if charge := &step.Charges[i]; charge.Cost < 0 {
			p := r.owner(&charge.Rule, member)
			p.refunded, p.refundedAt = r.replies.count, max(p.refundedAt, after.Now)
		}
	}
}

func (v *Visit) mayPrecedeReset(p *party) bool { return v.sent.replies < p.reset }

// mayPrecedeRefund goes by the server's clock if it can, since a busy key may always have a refund under way.
func (v *Visit) mayPrecedeRefund(p *party, after *State) bool {
	return v.sent.replies < p.refunded && (!after.ByServer || after.Now <= p.refundedAt)
}

// Forget is for a Reset. It drops the copies of the visit's member, and if wholeKey is set those of its key.
func (v *Visit) Forget(wholeKey bool) {
	r := v.record
	r.shard.Lock()
	defer r.shard.Unlock()
	r.replies.count++
	v.member.copies, v.member.reset = nil, r.replies.count
	if wholeKey {
		r.key.copies, r.key.reset = nil, r.replies.count
	}
}

// keep makes c the party's copy, unless the copy that it has is the later one. Replies to
// calls that overlapped can come in either order. Of two such, the later is the one that
// left more used. But a refund's reply that left less is always kept, which is safe.
func (v *Visit) keep(p *party, name counterName, c Counter, mayBeStale, isRefund bool) {
	if !p.flooding {
		return
	}
	old := p.find(name)
	if old == nil {
		if len(p.copies) == maxCopies {
			p.copies = slices.Delete(p.copies, 0, 1)
		}
		p.copies = append(p.copies, counterCopy{name: name, sent: v.sent.at}) // An unused counter refuses nothing.
		old = &p.copies[len(p.copies)-1]
	}
	overlapped, isBehind := v.sent.replies < old.received, c.isBehind(&old.Counter)
	isOlder := mayBeStale || overlapped && isBehind
	if !isOlder || isRefund && isBehind {
		old.Counter, old.received, old.sent = c, v.record.replies.count, max(old.sent, v.sent.at)
	}
}

func (m *memory) find(name counterName) *counterCopy {
	for i := range m.copies {
		if m.copies[i].name == name {
			return &m.copies[i]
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
