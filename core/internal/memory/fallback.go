package memory

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Fallback decides for another store while that cannot be reached, as an [algorithm.Fallback] of each
// of its counters. It starts no ban, since a replica's part of a limit is not what the client was promised.
type Fallback struct {
	Own      *Plan // this replica's own counters, each with its part of a limit
	whole    []Rule
	replicas int64
}

// NewForFallback returns a store for fallbacks. now must keep the other store's time. Its memory
// is swept only while it is in use, so that a limiter which is left idle has no timer.
func NewForFallback(maxKeys int, now func() time.Time) *Store {
	s := New(maxKeys, now)
	s.sweeper.onUse = true
	return s
}

// Fallback takes over the slice of rules, which are the whole limits.
func (s *Store) Fallback(limiter string, whole []Rule, replicas int64) *Fallback {
	parts := make([]Rule, len(whole))
	for i, r := range whole {
		period := time.Duration(r.Period) * time.Microsecond
		r.Rate = algorithm.NewRate(r.Kind, algorithm.Part(r.N, replicas), algorithm.Part(r.Capacity, replicas), period, r.Calendar)
		parts[i] = r
	}
	return &Fallback{Own: s.Plan(limiter, parts), whole: whole, replicas: replicas}
}

// Verdict is what [Fallback.Take] says beside its outcomes.
type Verdict struct {
	At       int64
	Recorded algorithm.Blocks // that the other store has reported
	SetHere  algorithm.Blocks // that it may not know of
}

// Take is [Plan.Take]. It also sets, for each rule, how long the other store is sure to have no room.
func (f *Fallback) Take(o Owner, costs []int64, terms Terms, out []Outcome, promises []time.Duration) Verdict {
	var s step
	f.begin(&s, o)
	s.terms = terms
	v := Verdict{Recorded: algorithm.Blocks{Key: s.recordedBlock(false), Member: s.recordedBlock(true)}, SetHere: s.blocks()}
	admitted := !terms.DryRun && v.Recorded.Wait() == 0 && v.SetHere.Wait() == 0
	for i := range s.rules {
		out[i] = f.take(&s, i, costs[i], false)
		admitted = admitted && (out[i].Wait == 0 || s.rules[i].Shadow)
		promises[i] = min(s.snapshot(&s.rules[i]).Promise(&f.whole[i].Rate, s.time.steady, costs[i]), out[i].Wait)
	}
	for i := range s.rules {
		if admitted && out[i].Wait == 0 {
			out[i] = f.take(&s, i, costs[i], true)
		}
	}
	v.At = s.end()
	return v
}

func (f *Fallback) take(s *step, i int, cost int64, spend bool) (out Outcome) {
	r, fallback, now := &s.rules[i], f.of(s, i), s.time.steady
	c, lead := s.slotOf(r), fallback.Lead(now)
	req := algorithm.Request{Now: now + lead.Microseconds(), Cost: cost, Spend: spend}
	switch sh := s.locationFor(r.PerMember).shard; {
	case r.Kind.IsBucket():
		maxDelay := time.Duration(math.MaxInt64)
		if r.Kind == algorithm.Leaky && !r.Shadow {
			maxDelay = s.terms.MaxDelay
		}
		var b algorithm.Bucket
		b, out.Outcome, out.Delay = sh.bucket(c).Pace(&r.Rate, req, maxDelay-lead)
		if out.Mark = b.Mark(); out.Charged > 0 {
			s.saveBucket(r, c, b)
		}
		out.Outcome, out.Delay = fallback.Combine(out.Outcome, now, cost), out.Delay+lead
		switch out.Wait = max(out.Wait, lead-maxDelay); {
		case r.Kind == algorithm.Token:
			out.Delay = 0
		case s.terms.HasTurn && !r.Shadow:
			out.Wait = 0
		}
		return out
	case r.Kind == algorithm.Sliding:
		var l algorithm.Log
		if l, out.Outcome = sh.log(c, new(inlineLog)).Take(&r.Rate, req); out.Charged > 0 {
			out.Mark = s.saveLog(r, c, l)
		}
	default:
		var w algorithm.Window
		if w, out.Outcome = c.window().Take(&r.Rate, req); out.Charged > 0 {
			w = fallback.Follow(w, now)
			out.ResetAfter = time.Duration(w.End-now) * time.Microsecond
			s.saveWindow(r, c, w)
		}
	}
	out.Outcome = fallback.Combine(out.Outcome, now, cost)
	return out
}

// Charge adds units to a rule's own counter, whether or not it has room. It returns their mark, and when they are back.
func (f *Fallback) Charge(o Owner, rule int, units int64) (_ algorithm.Mark, until int64) {
	var s step
	f.begin(&s, o)
	defer s.end()
	return f.charge(&s, rule, units)
}

func (f *Fallback) charge(s *step, i int, units int64) (_ algorithm.Mark, until int64) {
	r, fallback, now := &s.rules[i], f.of(s, i), s.time.steady
	switch c, sh := s.slotOf(r), s.locationFor(r.PerMember).shard; {
	case r.Kind.IsBucket():
		b, _ := sh.bucket(c).Charge(&r.Rate, now+fallback.Lead(now).Microseconds(), units)
		s.saveBucket(r, c, b)
		return b.Mark(), b.Until
	case r.Kind == algorithm.Sliding:
		_, mark := s.charge(r, units, 0)
		return mark, now + r.Period
	default:
		w, _ := c.window().Charge(&r.Rate, now, units)
		w = fallback.Follow(w, now)
		s.saveWindow(r, c, w)
		return algorithm.Mark{}, w.End
	}
}

// Refund gives back units that would otherwise be back at until. If they have not been sent to the
// other store, they are in the rule's own counter, at mark. Otherwise they may be in the snapshot by now.
func (f *Fallback) Refund(o Owner, rule int, units int64, mark algorithm.Mark, until int64, wereSent bool) {
	var s step
	f.begin(&s, o)
	defer s.end()
	r, whole, now := &s.rules[rule], &f.whole[rule].Rate, s.time.steady
	own := s.slotOf(r).window()
	// A window's end follows the other store's, and so cannot be its mark. But a later window ends after until.
	if now >= until || r.Kind.IsWindow() && max(own.End, s.snapshot(r).Rest.End) > until {
		return
	}
	sent, detail := s.sent(r)
	switch inOwn := min(units, sent); {
	case r.Kind.IsWindow() && !wereSent:
		s.refund(r, units, own.Mark())
	case r.Kind == algorithm.Token && !wereSent: // Each snapshot moves the bucket in time, so it has no lasting marks.
		s.takeBack(r, units)
	case r.Kind == algorithm.Leaky, !wereSent:
		s.refund(r, units, mark)
	default:
		s.takeBack(r, inOwn)
		if sent -= inOwn; units > inOwn {
			before := f.of(&s, rule)
			s.refundSnapshot(r, whole, units-inOwn)
			s.moveBucket(r, before, f.of(&s, rule))
		}
	}
	s.saveSent(r, sent, detail)
}

// Held sets, for each InFlight rule, how many permits this replica's requests hold.
func (f *Fallback) Held(o Owner, held []int64) {
	var s step
	f.begin(&s, o)
	defer s.end()
	for i := range s.rules {
		if s.rules[i].InFlight {
			held[i] = s.used(&s.rules[i])
		}
	}
}

// NoteRefusal notes for so long that a key has been refused.
func (f *Fallback) NoteRefusal(key string, d time.Duration) {
	var s step
	f.begin(&s, Owner{Key: key})
	defer s.end()
	r := Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: 1}, id: nextID(s.blockID(false))}
	s.saveWindow(&r, s.slotOf(&r), algorithm.Window{End: s.time.steady + d.Microseconds(), Used: 1})
}

// WasRefused reports whether such a note still lasts.
func (f *Fallback) WasRefused(key string) bool {
	var s step
	f.begin(&s, Owner{Key: key})
	defer s.end()
	return s.key.get(nextID(s.blockID(false))).window().End > s.time.steady
}

// Block sets a block on this replica, for an hour at most.
func (f *Fallback) Block(o Owner, d time.Duration) { f.Own.Block(o, min(d, longestBlock)) }

// Reset is [Plan.Reset], and also forgets the snapshots.
func (f *Fallback) Reset(o Owner) {
	var s step
	f.begin(&s, o)
	defer s.end()
	s.reset(o)
	for i := range s.rules {
		if r := &s.rules[i]; r.PerMember || o.Member == "" {
			s.saveSnapshot(r, &r.Rate, algorithm.Snapshot{}, s.time.steady)
			s.drop(new(r.sentRule()))
		}
	}
	now := &Answer{At: s.time.steady}
	if s.recordBlock(true, now, 0); o.Member == "" {
		s.recordBlock(false, now, 0)
	}
}

func (f *Fallback) begin(s *step, o Owner) {
	if store := f.Own.store; !store.sweeper.armed.Load() {
		store.armSweeper()
	}
	s.begin(f.Own, o)
}

func (f *Fallback) of(s *step, i int) algorithm.Fallback {
	return algorithm.Fallback{Snapshot: s.snapshot(&s.rules[i]), Whole: &f.whole[i].Rate, Replicas: f.replicas}
}

// used returns how many units of r's counter are in use.
func (s *step) used(r *Rule) int64 {
	var out Outcome
	s.take(r, 0, peek, &out)
	return out.Used
}
