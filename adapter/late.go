package adapter

import (
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/reply"
)

const remainingHeader = "X-Ratelimit-Remaining"

// setNames returns the names of one set of headers: a limit, its remaining units and its
// reset. The suffix is empty, or names a limit under [reply.PerLimit].
func setNames(suffix string) [3]string {
	return [3]string{"X-Ratelimit-Limit" + suffix, remainingHeader + suffix, "X-Ratelimit-Reset" + suffix}
}

// lateHeaders writes the headers of an admitted request under [reply.Late].
type lateHeaders struct {
	style reply.Headers // without Late
	to    reply.Header
	outer http.Header // what limiters further out had written
	since time.Time   // when the handler began
	sent  bool
}

// holdHeaders takes an outer limiter's set out of the reply until that goes out. Whatever
// is found there then must have come from the handler.
func holdHeaders(style reply.Headers, to reply.Header) *lateHeaders {
	l := &lateHeaders{style: style &^ reply.Late, to: to, outer: http.Header{}, since: time.Now()}
	for _, name := range setNames("") {
		if value := to.Get(name); value != "" {
			l.outer[name] = []string{value}
			to.Del(name)
		}
	}
	return l
}

// write is given the reply's status, or 0 if that is not known. It may be called again.
func (l *lateHeaders) write(v *verdict, status int) {
	a, ours := v.Admission, maps.Clone(l.outer)
	a.Delay += time.Since(l.since) // "seconds from now" are counted from the end of the delay
	if l.style != reply.IETF {
		(l.style &^ reply.IETF).Write(ours, v.limiter, &a)
	}
	for name := range ours {
		if suffix, ok := strings.CutPrefix(name, remainingHeader); ok {
			l.leaveOneSet(setNames(suffix), ours, status)
		}
	}
	if l.style&reply.IETF != 0 && !l.sent { // its items add up
		reply.IETF.Write(l.to, v.limiter, &a)
	}
	l.sent = true
}

// leaveOneSet chooses between our set and those of an upstream or an inner limiter. Whoever
// refused the request wins, and otherwise the set with the fewest units left.
func (l *lateHeaders) leaveOneSet(names [3]string, ours http.Header, status int) {
	// An inner limiter's refusal can have any status, and may have chosen to show no units.
	limiterRefused := l.to.Get("Cache-Control") == "no-store" && (status == http.StatusTooManyRequests || l.to.Get("Retry-After") != "")
	sets := readSets(l.to, names)
	if limiterRefused || status == http.StatusTooManyRequests && len(sets) > 0 {
		sets = sets[max(len(sets)-1, 0):] // the last comes from furthest in
	} else {
		sets = append(sets, readSets(ours, names)...)
	}
	if len(sets) == 0 {
		return
	}
	keep := sets[0]
	for _, s := range sets[1:] {
		if !keep.isTighterThan(s) {
			keep = s
		}
	}
	for i, name := range names {
		if l.to.Del(name); keep[i] != "" {
			l.to.Set(name, keep[i])
		}
	}
}

// headerSet is the values of the headers that setNames names.
type headerSet [3]string

// readSets returns a set for each line of remaining units.
func readSets(h reply.Header, names [3]string) []headerSet {
	var lists headerSet
	for i, name := range names {
		lists[i] = h.Get(name)
		if direct, ok := h.(http.Header); ok { // whose Get gives only the first line
			lists[i] = strings.Join(direct[name], ", ")
		}
	}
	if lists[1] == "" {
		return nil
	}
	sets := make([]headerSet, strings.Count(lists[1], ", ")+1)
	for i, list := range lists {
		lines := strings.Split(list, ", ")
		for j := range sets {
			// A value may have commas of its own, as Envoy's limit does. Then it is kept whole.
			if sets[j][i] = list; len(lines) == len(sets) {
				sets[j][i] = lines[j]
			}
		}
	}
	return sets
}

// isTighterThan reports whether s has fewer units left, or as many and a later reset.
func (s headerSet) isTighterThan(other headerSet) bool {
	left, otherLeft := numberOr(s[1], math.MaxInt64), numberOr(other[1], math.MaxInt64)
	return left < otherLeft || left == otherLeft && numberOr(s[2], 0) > numberOr(other[2], 0)
}

func numberOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}
