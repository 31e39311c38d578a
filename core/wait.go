package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/waiting"
)

const anyDelay time.Duration = math.MaxInt64

// No store says when another replica has given something back, so the head of a queue polls. It does so
// often enough to notice within a second, round trip included. Permits come back all the time.
const (
	pollEvery          = 850 * time.Millisecond
	pollForPermitEvery = 50 * time.Millisecond
	pollInGraceEvery   = 5 * time.Millisecond
)

// A reply can reach its client a moment before the handler returns and the permit is
// released. So that the client's next request is not refused, middleware waits for a permit. It
// waits longer by a few round trips, since a renewal or a Settle can come before the release.
const (
	grace           = 25 * time.Millisecond
	graceRoundTrips = 3
)

// If thousands of one queue asked a store at once, their decisions would time out behind each
// other, and some would be counted all the same. Memory answers at once, so there they go one by one.
const mostAsking = 256

// queues is the callers who wait under a limiter and all its plans.
type queues struct {
	refused waiting.Queues[queueNote]
	turns   waiting.Turns
	seed    maphash.Seed
	shared  bool // others may use the store too
}

// queueNote is what the callers in a queue have learned from its last refusal.
type queueNote struct {
	refusal     Decision
	lacksPermit bool // and nothing else
	roundTrip   time.Duration
	promise
}

// scheduler is a backend whose callers can wait, in the queues of package waiting.
type scheduler struct {
	backend
	queues *queues
	hash   atomic.Uint64 // of its rules, once it has been needed
}

// result is a verdict, with what its request holds.
type result struct {
	verdict
	ticket  *Ticket
	turn    *waiting.Turn // if the request takes a turn, and has a Delay
	elapsed time.Duration
}

// try decides once, and fills in a zero result.
func (s *scheduler) try(ctx context.Context, req *request, r *result, retry retry) error {
	var start time.Time
	if req.timed {
		start = time.Now()
	}
	if s.pace >= 0 && req.meetsDeadline {
		req.MaxDelay = min(req.MaxDelay, timeLeft(ctx))
	}
	if s.pace >= 0 && req.takesTurn && s.queues.turns.HasSpares() {
		r.turn = s.queues.turns.Claim(ctx, s.turnsID(s.plan, req.owner), s.rules[s.pace].units(req.cost), req.MaxDelay)
	}
	req.HasTurn = r.turn != nil
	err := s.take(ctx, req, &r.verdict, retry)
	if req.timed {
		r.elapsed = time.Since(start)
	}
	switch {
	case req.HasTurn && r.Allowed:
		r.Delay = r.turn.Delay()
	case req.HasTurn:
		r.turn.Leave(s.refundTurns(s.plan, req.owner, nil))
		r.turn, r.outcomes[s.pace].Delay = nil, 0 // It would not have waited for the bucket's whole queue.
	case req.takesTurn && r.Delay > 0:
		rule, o := &r.by.rules[s.pace], &r.outcomes[s.pace]
		r.turn = s.queues.turns.Book(ctx, s.turnsID(r.by, req.owner), waiting.Pace{N: rule.N, Period: rule.Period},
			waiting.Booked{End: r.at + o.ResetAfter.Microseconds(), Delay: r.Delay, Units: o.Charged, Mark: o.Mark, Asked: req.asked})
	}
	if err == nil && (req.wantsTicket || s.leases && r.Allowed) {
		r.ticket = s.newTicket(req, &r.verdict, &s.queues.refused)
	}
	return err
}

// awaitTurn waits out the Delay of an admitted request. If its context ends first, it releases the request's permits.
func (s *scheduler) awaitTurn(req *request, r *result) error {
	booker, turn := s.plan, receipt{}
	if !req.HasTurn {
		booker, turn = r.by, r.receipt(s.pace)
	}
	mark, err := r.turn.Wait(s.refundTurns(booker, req.owner, turn.debt))
	r.Delay = r.turn.Delay()
	if t := r.ticket; t != nil && t.plan != nil {
		// What the request booked may be another's turn by now. It can give back only the one that it has had.
		c := &t.counters[s.pace]
		c.receipts, c.open = c.receipts[:0], err == nil
		turn.units, turn.mark, turn.final = s.rules[s.pace].units(req.cost), Mark(mark), Mark(mark) == Mark{} || booker != t.plan
		c.record(turn)
		t.decision.Delay = r.Delay
	}
	if err != nil {
		r.ticket.Release()
		s.queues.refused.Wake(req.owner.Key, req.owner.Member, true)
	}
	return err
}

// turnsID names the queue of the leaky bucket in p, which is the store's plan or the fallback's.
func (s *scheduler) turnsID(p *plan, o memory.Owner) waiting.ID {
	rule := &p.rules[p.pace]
	if !rule.PerMember {
		o.Member = ""
	}
	type bucket struct {
		name             string
		n                int64
		period           time.Duration
		perMember, local bool
	}
	hash := maphash.Comparable(s.queues.seed, bucket{rule.Name, rule.N, rule.Period, rule.PerMember, p != s.plan})
	return waiting.ID{Key: o.Key, Member: o.Member, Limits: hash}
}

// refundTurns gives turns back to p. If that is the fallback's plan, they come off the loan too.
func (s *scheduler) refundTurns(p *plan, o memory.Owner, loan *debt) waiting.Refund {
	o = o.Clone() // A refund can outlive its request.
	return func(units int64, mark algorithm.Mark) algorithm.Mark {
		changes := make([]receipt, len(p.rules))
		changes[p.pace] = receipt{units: -units, mark: Mark(mark)}
		if err := p.adjust(context.Background(), o, changes); err != nil && !errors.Is(err, ErrUnavailable) {
			return algorithm.Mark{}
		}
		if loan != nil && changes[p.pace].mark != Mark(mark) {
			s.outages.fallback.ledger.Reduce(loan, units)
		}
		return algorithm.Mark(changes[p.pace].mark)
	}
}

// awaitRoom blocks until req is admitted.
func (s *scheduler) awaitRoom(ctx context.Context, req *request, r *result) error {
	// With any other store it joins first, or a crowd would be sent there before the first refusal was back.
	if s.memory != nil {
		if _, queued := s.note(req.owner); !queued && s.try(ctx, req, r, retry{}) == nil && r.Allowed {
			return nil
		}
	}
	deadline, _ := ctx.Deadline()
	w := s.join(req, deadline)
	defer w.Leave()
	for {
		err := cmp.Or(w.await(ctx), callerError(ctx))
		note, sent := w.Note(), time.Now()
		if err != nil {
			if r.by == nil { // It has not asked, so the queue's last refusal stands for its own.
				r.Decision = note.refusal
				r.RetryAfter = max(r.RetryAfter, time.Until(w.Earliest()))
			}
			return err
		}
		// A head is often close to its deadline. If it left during the round trip, its units would serve nobody.
		w.retry.detached = note.refusal != Decision{}
		if s.outages.mode != FailLocal {
			w.retry.takePromise(note.promise, req.cost)
		}
		last := r.verdict
		req.asked, *r = waiting.Asked{Arrival: w.Arrival(), At: sent}, result{}
		switch err := s.try(ctx, req, r, w.retry); {
		case err != nil && w.retry.storeOnly:
			w.keepToPromise(r)
			r.verdict = last
		case err != nil, r.Allowed:
			w.passOn(ctx, r)
			return err
		case r.timeToGo(false) > timeLeft(ctx):
			w.refused(r, sent, true)
			return tooLong(r.timeToGo(false))
		default:
			w.refused(r, sent, false)
		}
	}
}

// tryWithGrace is try for middleware under an InFlight limit.
func (s *scheduler) tryWithGrace(ctx context.Context, req *request, r *result) error {
	start := time.Now()
	note, _ := s.note(req.owner)
	if !note.lacksPermit { // Those who wait for a rate hold up no request that will not wait for one.
		if err := s.try(ctx, req, r, retry{}); err != nil || r.Allowed || r.sureWait(false) > 0 {
			return err
		}
		note.roundTrip = r.roundTrip(start)
	}
	w := s.join(req, time.Time{})
	defer w.Leave()
	w.graceEnd = start.Add(grace + graceRoundTrips*note.roundTrip)
	graceCtx, cancel := context.WithDeadline(ctx, w.graceEnd)
	defer cancel()
	for {
		w.retry.failure = r.storeErr // A store that has failed this request is not asked again so soon.
		over := w.await(graceCtx) != nil
		if r.by != nil && callerError(ctx) != nil {
			return nil // Its last refusal stands.
		}
		sent := time.Now()
		*r = result{}
		switch err := s.try(ctx, req, r, w.retry); {
		case over && err == nil && !r.Allowed && r.sureWait(false) > 0 && w.Note().lacksPermit && req.cost <= w.Note().cost:
			w.refused(r, sent, true) // The head lacks more than a permit by now, and newcomers need not queue behind it.
			return nil
		case over: // It has asked out of turn, and what it was told says nothing of the head.
			return err
		case err != nil, r.Allowed:
			w.passOn(ctx, r)
			return err
		case r.sureWait(false) > 0:
			w.refused(r, sent, true)
			return nil
		default:
			w.refused(r, sent, false)
		}
	}
}

// note returns the note of the queue that an owner's caller would wait in, and whether anybody is in it.
func (s *scheduler) note(o memory.Owner) (queueNote, bool) {
	if s.queues.refused.Len() == 0 {
		return queueNote{}, false
	}
	return s.queues.refused.Note(s.queueIDs(o))
}

// queueIDs names an owner's queue, and the one that it shares with the key's other members, if any.
// They are the same for equal plans, since a program may make its plan anew for each call.
func (s *scheduler) queueIDs(o memory.Owner) (own, shared waiting.ID) {
	hash := s.hash.Load()
	if hash == 0 {
		for _, r := range s.rules {
			r.Name, r.Location = r.Name+" "+r.Location.String(), nil
			hash ^= maphash.Comparable(s.queues.seed, r)
		}
		s.hash.Store(hash)
	}
	switch {
	case s.members: // The member "" has limits of its own too, so its queue cannot be the key's.
		shared = waiting.ID{Key: o.Key, Limits: hash + 1}
	case o.Member != "":
		shared = waiting.ID{Key: o.Key, Limits: hash}
	}
	return waiting.ID{Key: o.Key, Member: o.Member, Limits: hash}, shared
}

// waiter is one call in a queue.
type waiter struct {
	*waiting.Waiter[queueNote]
	*scheduler
	owner    memory.Owner
	cost     int64
	graceEnd time.Time // only in middleware

	refusal  waiting.Refusal
	blocked  bool
	degraded bool  // the fallback refused it, so the end of its wait is only advice
	lacks    int   // the index of the rule that refused it; -1 before the first refusal, and in a block
	used     int64 // of that rule, at the refusal
	retry    retry
}

func (s *scheduler) join(req *request, deadline time.Time) waiter {
	own, shared := s.queueIDs(req.owner)
	w := s.queues.refused.Join(own, shared, req.cost, deadline)
	return waiter{Waiter: w, scheduler: s, owner: req.owner, cost: req.cost, lacks: -1}
}

// await blocks until it is the waiter's turn to try. A try that will not reach the store gives way to no other member.
func (w *waiter) await(ctx context.Context) error {
	for {
		if err := w.awaitChance(ctx); err != nil || w.retry.failure != nil || !w.GiveWay() {
			return err
		}
	}
}

// awaitChance blocks until a try is worth making.
//
// A decision whose reply is lost may have been counted all the same. So one is sent before the wait
// is over only if the store has just answered. Otherwise the waiter peeks first, which charges nothing.
// If the try must not reach the store, it leaves retry.failure set.
func (w *waiter) awaitChance(ctx context.Context) error {
	for {
		reason, err := w.Await(ctx)
		note := w.Note()
		switch {
		case err != nil:
			return err
		case reason == waiting.Late:
			return tooLong(time.Until(w.Earliest()))
		case w.inGrace() && w.retry.failure != nil:
			return nil
		case reason == waiting.Due && !w.degraded, reason == waiting.Woken && !note.isFailing():
			w.retry.failure = nil
			return nil
		case w.retry.failure != nil && time.Now().Before(w.retry.quietUntil):
			return nil
		}
		seen, sent := verdict{by: w.plan}, time.Now()
		if err = w.peek(ctx, w.owner, &seen.answer); err != nil && callerError(ctx) != nil {
			return callerError(ctx)
		}
		if err == nil && w.retry.failure != nil { // A store may answer reads and still lose the replies to decisions.
			w.retry.quietUntil = time.Now().Add(retryInDoubtEvery)
		}
		// Only a decision shows that an outage is over, since a store may answer reads and refuse writes.
		if w.retry.failure = err; err != nil || note.isFailing() || !w.stillLacks(&seen.answer) {
			return nil
		}
		// Another replica's refund may have shortened the wait, and nobody should be turned away for the old one.
		w.refusal.EarliestFor = seen.earliestFor(sent, w.refusal.Shared)
		switch {
		case w.lacks < 0, seen.outcomes[w.lacks].Used >= w.used:
		case w.lacks == w.pace:
			w.refusal.Earliest = sent.Add(seen.outcomes[w.pace].ResetAfter)
		default:
			w.refusal.Earliest = w.refusal.EarliestFor(w.cost)
		}
		w.sleepAgain(note)
	}
}

// stillLacks reports whether a decision would be refused for the same reason as the last.
func (w *waiter) stillLacks(a *answer) bool {
	if blocked := a.blocks.Wait() > 0; blocked || w.lacks < 0 {
		return blocked && w.blocked
	}
	rule := &w.rules[w.lacks]
	return rule.remaining(a.outcomes[w.lacks].Used) < max(rule.units(w.cost), 1) // A cost of 0 needs a unit too.
}

// refused tells the queue of a refusal, and whether the waiter is leaving.
func (w *waiter) refused(r *result, sent time.Time, leaving bool) {
	lacks, isOwn := r.lacking()
	shared := !isOwn && (w.members || w.owner.Member != "")
	w.refusal = waiting.Refusal{
		Earliest: time.Now().Add(r.timeToGo(shared)), EarliestFor: r.earliestFor(sent, shared), Leaving: leaving, Shared: shared,
	}
	due := r.blocks.Wait()
	if w.blocked, w.degraded, w.lacks = r.Blocked, r.Degraded, -1; !r.Blocked {
		w.lacks, w.used, due = lacks, r.outcomes[lacks].Used, r.outcomes[lacks].Wait
	}
	if !w.waitsForPermit() {
		// The next try takes as long to reach the store as this one did, so it can leave that much sooner.
		w.refusal.Due = time.Now().Add(due - r.roundTrip(sent))
	}
	if r.sureWait(false) == 0 { // It lacks only a permit, so each release makes room for one more.
		w.refusal.Room, w.refusal.SharedRoom = r.room(false), r.room(true)
	} else if isOwn {
		w.refusal.SharedRoom = r.room(true)
	}
	w.sleepAgain(w.learn(r, sent))
}

// learn returns the queue's note as of a refusal.
func (w *waiter) learn(r *result, sent time.Time) queueNote {
	note, wait := w.Note(), r.sureWait(false)
	note.refusal, note.lacksPermit, note.roundTrip = r.Decision, wait == 0, r.roundTrip(sent)
	if w.retry.failure = cmp.Or(r.inDoubt, w.retry.failure); r.Degraded {
		note.noteFailure()
	} else {
		note.promise = promise{until: sent.Add(wait), cost: w.cost, full: note.full || r.room(false).Permits == 0}
		w.retry.quietUntil, w.retry.promised = time.Time{}, note.until
	}
	return note
}

// keepToPromise puts the waiter back to sleep after the store has failed a try that it alone could decide.
func (w *waiter) keepToPromise(r *result) {
	note := w.Note()
	note.noteFailure()
	if w.retry.failure, w.refusal.Due = cmp.Or(r.inDoubt, w.retry.failure), w.retry.promised; !time.Now().Before(w.refusal.Due) {
		w.refusal.Due = time.Time{} // It is a refused permit that holds.
	}
	w.sleepAgain(note)
}

// passOn tells those behind what room is left after a try that has ended the wait.
func (w *waiter) passOn(ctx context.Context, r *result) {
	if !r.Allowed && callerError(ctx) != nil {
		return
	}
	note, room := w.Note(), r.room(false)
	if note.lacksPermit = note.lacksPermit && room.Permits == 0; r.Allowed && r.storeErr == nil {
		note.promise = promise{full: room.Permits == 0}
	}
	w.PassOn(room, r.room(true), note)
}

func (w *waiter) sleepAgain(note queueNote) {
	switch now := time.Now(); {
	case w.inGrace():
		if w.refusal.Poll = now.Add(pollInGraceEvery); w.refusal.Poll.Add(note.roundTrip).After(w.graceEnd) {
			w.refusal.Poll = time.Time{} // The reply would hold up its last try.
		}
	case w.refusal.Due.IsZero(), w.waitsForPermit(): // Even in a store that is not shared, a lease can lapse.
		w.refusal.Poll = now.Add(pollForPermitEvery)
	case w.queues.shared:
		// Those who began to wait together should not all poll together. A store counts in whole
		// microseconds, so a finer time would make the last sleep end late.
		w.refusal.Poll = now.Add(pollEvery - rand.N(pollEvery/8).Truncate(time.Microsecond))
	}
	w.Refused(w.refusal, note)
}

func (w *waiter) inGrace() bool { return !w.graceEnd.IsZero() }

func (w *waiter) waitsForPermit() bool { return w.lacks >= 0 && w.rules[w.lacks].InFlight }

// sureWait returns how much of a refusal's RetryAfter is for a rate or a block, since the wait for a permit is only advice.
// With onlyKey, it leaves out the member's own limits.
func (v *verdict) sureWait(onlyKey bool) time.Duration {
	wait := v.blocks.Wait()
	for i := range v.by.rules {
		if r := &v.by.rules[i]; r.binds(onlyKey) && !r.InFlight {
			wait = max(wait, v.outcomes[i].Wait)
		}
	}
	return wait
}

// timeToGo is sureWait, or a leaky bucket's Delay if that is longer. Of the fallback's
// wait, only what the store has given is sure, and that may be for a member's own limit.
func (v *verdict) timeToGo(onlyKey bool) time.Duration {
	switch {
	case v.Degraded && onlyKey:
		return 0
	case v.Degraded:
		return v.promised
	}
	if i := v.by.pace; i >= 0 && v.by.rules[i].binds(onlyKey) {
		return max(v.sureWait(onlyKey), v.outcomes[i].Delay)
	}
	return v.sureWait(onlyKey)
}

// earliestFor returns a function that tells from the counters when another cost can be admitted at the earliest.
// It leaves out a sliding window, whose units return at unknown times, and a leaky bucket, which may have a spare turn.
func (v *verdict) earliestFor(sent time.Time, onlyKey bool) func(int64) time.Time {
	if v.Degraded {
		return nil
	}
	rules, outcomes := v.by.rules, slices.Clone(v.outcomes[:len(v.by.rules)])
	return func(cost int64) time.Time {
		var wait time.Duration
		for i := range rules {
			r, o := &rules[i], &outcomes[i]
			if units := min(r.units(cost), r.Capacity); r.binds(onlyKey) && r.Kind != KindSliding && !r.paces() && units > r.remaining(o.Used) {
				wait = max(wait, r.untilRoomFor(units, o))
			}
		}
		return sent.Add(wait)
	}
}

// binds reports whether the rule is enforced and, with onlyKey, counts the whole key.
func (r *rule) binds(onlyKey bool) bool { return !r.Shadow && (!onlyKey || !r.PerMember) }

// lacking returns the index of the rule that refuses for longest, and whether that or the block is the member's own.
func (v *verdict) lacking() (index int, isOwn bool) {
	index = slices.IndexFunc(v.by.rules, func(r rule) bool { return r.Name == v.Name })
	// In a block, every rule waits that long. There is no index if all are shadows.
	return index, v.blocks.Member > v.blocks.Key || index >= 0 && v.by.rules[index].PerMember && v.RetryAfter > v.blocks.Key
}

// room returns what the enforced limits have left, or only those of the key. If nothing was
// counted, there is no end to it: those behind would fare the same, and need not go one by one.
func (v *verdict) room(onlyKey bool) waiting.Room {
	room := waiting.Room{Cost: math.MaxInt64, Requests: math.MaxInt64, Permits: math.MaxInt64}
	for i := 0; v.by != nil && i < len(v.by.rules); i++ {
		switch r := &v.by.rules[i]; {
		case !r.binds(onlyKey):
		case r.InFlight:
			room.Permits = min(room.Permits, r.remaining(v.outcomes[i].Used))
		case r.perRequest:
			room.Requests = min(room.Requests, r.remaining(v.outcomes[i].Used))
		default:
			room.Cost = min(room.Cost, r.remaining(v.outcomes[i].Used))
		}
	}
	return room
}

// roundTrip is zero for the fallback. How long a store took to fail says nothing of one.
func (v *verdict) roundTrip(sent time.Time) time.Duration {
	if v.Degraded {
		return 0
	}
	return time.Since(sent)
}

func tooLong(wait time.Duration) error {
	return fmt.Errorf("sluice: a wait of %v would outlast the deadline: %w", wait, context.DeadlineExceeded)
}

// timeLeft returns the longest sleep that ends before ctx's deadline.
func timeLeft(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return anyDelay
	}
	return max(time.Until(deadline), 1) - 1
}
