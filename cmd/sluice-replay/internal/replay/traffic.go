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

// Asset returns a pattern such as "*.css" if the request is for a static file, and otherwise "".
func (r Request) Asset() string { return assetPatterns[r.rest>>microBits] }

// Traffic is what the logs hold.
type Traffic struct {
	Requests []Request // client by client, and each client's in time order
	Clients  []string  // their keys
	Sent     []int     // by client: how many requests
	Excluded int       // requests that Filter.Exclude left out

	HasPaths      bool     // some line had one
	Unmatched     []string // the patterns of Filter.Exclude that no path matched
	TrustedInVain bool     // proxies were named, but no line had a forwarded list
	ByHops        bool     // clients were picked by their place in the forwarded list

	// Relayed is how many requests were counted against a hop that had forwarded them for
	// another, and Relay is the hop that forwarded most.
	Relayed int
	Relay   string

	lines  [][]line // in chunks, since one growing slice would need room for two copies
	paths  *texts[uint64]
	agents *texts[uint32]
}

// line is a request with the hashes of its path and user agent.
type line struct {
	Request
	agent uint32
	path  uint64
}

// sort fills in t.Requests. Clients do not affect each other, so a replay can take one
// at a time, which needs little memory and keeps all of that in the processor's cache.
func (t *Traffic) sort() {
	next, total := make([]int, len(t.Sent)), 0
	for id, sent := range t.Sent {
		next[id], total = total, total+sent
	}
	t.Requests = make([]Request, total)
	for l := range t.eachLine {
		t.Requests[next[l.Client]] = l.Request
		next[l.Client]++
	}
	for _, requests := range t.eachClient {
		// Ties go by the kind of asset, so that the order of the lines cannot change the report.
		slices.SortFunc(requests, func(a, b Request) int {
			return cmp.Or(cmp.Compare(a.UnixMicro(), b.UnixMicro()), cmp.Compare(a.rest, b.rest))
		})
	}
}

func (t *Traffic) eachClient(yield func(id int, requests []Request) bool) {
	rest := t.Requests
	for id, sent := range t.Sent {
		if !yield(id, rest[:sent]) {
			return
		}
		rest = rest[sent:]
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

// Span is the times of the first and last of some requests, and how many those are.
type Span struct {
	From, To time.Time
	Requests int
}

// Spans returns the span of all requests, and that of their bulk. The bulk leaves out the
// strays at either end: up to a tenth, which lie further from the others than a month, and
// than those others span. There must be a request.
func (t *Traffic) Spans() (all, bulk Span) {
	const day = 24 * 60 * 60
	counts := make([]int, math.MaxUint32/day+1)
	for _, r := range t.Requests {
		counts[r.second/day]++
	}
	// dayOf returns the day of the request that has so many before it.
	dayOf := func(before int) (d int) {
		for ; before >= counts[d]; d++ {
			before -= counts[d]
		}
		return d
	}
	n := len(t.Requests)
	few := min(max(n/10, 5), (n-1)/2)
	from, to := dayOf(few), dayOf(n-1-few)
	for d := from; d >= 0 && from-d <= max(31, to-from); d-- {
		if counts[d] > 0 {
			from = d
		}
	}
	for d := to; d < len(counts) && d-to <= max(31, to-from); d++ {
		if counts[d] > 0 {
			to = d
		}
	}
	return t.span(0, math.MaxInt64), t.span(int64(from)*day*1e6, int64(to+1)*day*1e6)
}

func (t *Traffic) span(from, before int64) Span {
	first, last, n := before, from, 0
	for _, r := range t.Requests {
		if at := r.UnixMicro(); from <= at && at < before {
			first, last, n = min(first, at), max(last, at), n+1
		}
	}
	return Span{time.UnixMicro(first).UTC(), time.UnixMicro(last).UTC(), n}
}
