package adapter

import (
	"maps"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/headers"
)

// lateHeaders writes the headers of an admitted request under [reply.Late].
type lateHeaders struct {
	verdict verdict
	style   reply.Headers // without Late
	to      reply.Header
	sets    []headers.Names // the plain set, and those that the style adds
	outer   http.Header     // what limiters further out had written of those
	since   time.Time       // when the handler began
	quota   *Pass           // the innermost refundable pass up to here, or nil
	sent    bool
}

// holdHeaders takes outer limiters' sets out of the reply until that goes out. Whatever
// is found there then must have come from further in.
func holdHeaders(style reply.Headers, v *verdict, to reply.Header) *lateHeaders {
	l := &lateHeaders{verdict: *v, style: style &^ reply.Late, to: to, sets: []headers.Names{headers.Plain()}, outer: http.Header{}, since: time.Now()}
	if style&reply.PerLimit != 0 {
		for _, rule := range v.limiter.Rules() {
			l.sets = append(l.sets, headers.Named(rule.Name))
		}
	}
	for _, names := range l.sets {
		if held := names.Read(to); held != nil {
			names.WriteWinner(l.outer, held)
			names.Del(to)
		}
	}
	return l
}

// innerRefusal is what is known of a refusal from further in.
type innerRefusal struct {
	happened bool
	limit    *string // the name of the limit that refused; nil if only the status tells, as from an upstream
}

// mayOwn reports whether a set with these names may be that of the limit that refused.
func (r innerRefusal) mayOwn(names headers.Names) bool {
	return r.limit == nil || names == headers.Plain() || names == headers.Named(*r.limit)
}

// write may be called again.
func (l *lateHeaders) write(refusal innerRefusal) {
	if l.quota != nil && l.quota.claim.shed.Load() {
		return // Its counts would say that the quota is spent.
	}
	v := &l.verdict
	a, ours := v.Admission, maps.Clone(l.outer)
	a.Delay += time.Since(l.since) // "seconds from now" are counted from the end of the delay
	if l.style != reply.IETF {
		(l.style &^ reply.IETF).Write(ours, v.limiter, &a)
	}
	for _, names := range l.sets {
		l.leaveOneSet(names, ours, refusal)
	}
	if l.style&reply.IETF != 0 {
		l.addItems(v.limiter, &a)
	}
	l.sent = true
}

// leaveOneSet chooses between our set and those of an upstream or an inner limiter.
func (l *lateHeaders) leaveOneSet(names headers.Names, ours http.Header, refusal innerRefusal) {
	sets := names.Read(l.to)
	switch {
	case !refusal.happened:
	case len(sets) > 0:
		sets[len(sets)-1].Refused = refusal.mayOwn(names) // The last set comes from furthest in.
	case l.to.Get("Cache-Control") == "no-store" && (names == headers.Plain() || names.Read(l.outer) == nil):
		// A limiter has refused, and shows no units. Ours would promise some that the client
		// cannot use. Only a named set that an outer limiter has written stays, as it does without Late.
		return
	}
	names.WriteWinner(l.to, append(sets, names.Read(ours)...))
}

// addItems adds our IETF items once. After that, it only drops newcomers that do not fit them.
func (l *lateHeaders) addItems(limiter *core.Limiter, a *core.Admission) {
	if !l.sent {
		reply.IETF.Write(l.to, limiter, a)
		return
	}
	for _, list := range []string{headers.Policy, headers.RateLimit} {
		headers.SetItems(l.to, list, headers.Items(l.to, list))
	}
}
