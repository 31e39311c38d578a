// Package replay gathers the requests of access logs, and puts them to real limiters on
// the logs' own clock.
package replay

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Request is what a replay needs of a line: 12 bytes.
type Request struct {
	second uint32
	rest   uint32 // the microseconds, and above them an index into assetPatterns
	Client uint32 // an index into Traffic.Clients
}

const microBits = 20

// UnixMicro returns the request's time.
func (r Request) UnixMicro() int64 { return int64(r.second)*1e6 + int64(r.rest&(1<<microBits-1)) }

// Time returns the request's time, in UTC.
func (r Request) Time() time.Time { return time.UnixMicro(r.UnixMicro()).UTC() }

// Asset returns a pattern such as "*.css" if the request is for a static file, and otherwise "".
func (r Request) Asset() string { return assetPatterns[r.rest>>microBits] }

// Traffic is what the logs hold.
type Traffic struct {
	Requests []Request // in time order
	Clients  []string  // their keys
	Sent     []int     // by client: how many requests
	Excluded int       // requests that Filter.Exclude left out

	// Relayed is how many requests were counted against a hop that had forwarded them for
	// another, and Relay is one such hop.
	Relayed int
	Relay   string

	lines         [][]line // in chunks, since one growing slice would need room for two copies
	paths, agents *texts
}

// line is a request with the hashes of its path and user agent.
type line struct {
	Request
	path, agent uint32
}

// sort fills in t.Requests. It copies them into spans of time, and then sorts within
// each, which is much quicker than one sort of them all.
func (t *Traffic) sort() {
	first, last, total := uint32(math.MaxUint32), uint32(0), 0
	for l := range t.eachLine {
		first, last, total = min(first, l.second), max(last, l.second), total+1
	}
	spans := uint32(min(total/8+2, 1<<17))
	width, next := (last-first)/spans+1, make([]int, spans+1)
	for l := range t.eachLine {
		next[(l.second-first)/width+1]++
	}
	for i := range spans {
		next[i+1] += next[i]
	}
	t.Requests = make([]Request, total)
	for l := range t.eachLine {
		at := &next[(l.second-first)/width]
		t.Requests[*at] = l.Request
		*at++
	}
	start := 0
	for _, end := range next[:spans] {
		// The rest makes the order, and so the report, the same however the lines were ordered.
		slices.SortFunc(t.Requests[start:end], func(a, b Request) int {
			return cmp.Or(cmp.Compare(a.UnixMicro(), b.UnixMicro()), cmp.Compare(a.rest, b.rest))
		})
		start = end
	}
}

func (t *Traffic) eachLine(yield func(*line) bool) {
	for _, chunk := range t.lines {
		for i := range chunk {
			if !yield(&chunk[i]) {
				return
			}
		}
	}
}

// Bulk returns the requests without the strays at either end: a few that lie further
// from the others than a month, and than those others span.
func (t *Traffic) Bulk() []Request {
	all := t.Requests
	if len(all) == 0 {
		return nil
	}
	few := min(max(len(all)/100, 5), (len(all)-1)/2)
	from, to := few, len(all)-1-few
	isNear := func(earlier, later Request) bool {
		return later.second-earlier.second <= max(31*24*60*60, all[to].second-all[from].second)
	}
	for from > 0 && isNear(all[from-1], all[from]) {
		from--
	}
	for to < len(all)-1 && isNear(all[to], all[to+1]) {
		to++
	}
	return all[from : to+1]
}
