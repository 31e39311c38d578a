package headers

import (
	"math"
	"net/textproto"
	"strconv"
	"strings"
)

// The names of the plain set of X-RateLimit headers, which describes a limiter's binding limit.
const (
	Limit     = "X-Ratelimit-Limit"
	Remaining = "X-Ratelimit-Remaining"
	Reset     = "X-Ratelimit-Reset"
)

// Names are the names of one set: a limit, its remaining units and its reset.
type Names [3]string

// Plain returns the names of the plain set.
func Plain() Names { return Names{Limit, Remaining, Reset} }

// Named returns the names of a limit's own set under reply.PerLimit.
func Named(limit string) Names {
	suffix := "-" + textproto.CanonicalMIMEHeaderKey(limit)
	return Names{Limit + suffix, Remaining + suffix, Reset + suffix}
}

// Rank is what decides between sets of the same names, of which a client gets only one.
type Rank struct {
	Refused          bool // the set is that of the limiter that refused the request
	Remaining, Reset int64
}

// Beats reports whether a set that is in the reply stays when a newer one comes. The set that
// refused wins, then the one with fewer units left, then the one with the later reset, and then the newer.
func (r Rank) Beats(newer Rank) bool {
	switch {
	case r.Refused || newer.Refused:
		return !newer.Refused
	case r.Remaining != newer.Remaining:
		return r.Remaining < newer.Remaining
	}
	return r.Reset > newer.Reset
}

// RankOf ranks a set that did not refuse. One whose units cannot be read comes last.
func RankOf(remaining, reset string) Rank {
	return Rank{Remaining: numberOr(remaining, math.MaxInt64), Reset: numberOr(reset, 0)}
}

func numberOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}

// Set is a set as it was found in a reply.
type Set struct {
	Rank
	values [3]string
}

// Read returns a set for each line of remaining units, the oldest first.
func (names Names) Read(h Header) []Set {
	remaining := Get(h, names[1])
	if remaining == "" {
		return nil
	}
	sets := make([]Set, strings.Count(remaining, ", ")+1)
	for i, list := range [...]string{Get(h, names[0]), remaining, Get(h, names[2])} {
		lines := strings.Split(list, ", ")
		for j := range sets {
			// A value may have commas of its own, as Envoy's limit does. Then it is kept whole.
			if sets[j].values[i] = list; len(lines) == len(sets) {
				sets[j].values[i] = lines[j]
			}
		}
	}
	for i, s := range sets {
		sets[i].Rank = RankOf(s.values[1], s.values[2])
	}
	return sets
}

// WriteWinner leaves in h only the winner among sets, which are given oldest first.
// If there are none, it changes nothing.
func (names Names) WriteWinner(h Header, sets []Set) {
	if len(sets) == 0 {
		return
	}
	winner := sets[0]
	for _, s := range sets[1:] {
		if !winner.Beats(s.Rank) {
			winner = s
		}
	}
	for i, name := range names {
		Replace(h, name, winner.values[i])
	}
}

// Del removes the set from h.
func (names Names) Del(h Header) {
	for _, name := range names {
		h.Del(name)
	}
}
