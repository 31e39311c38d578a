package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// warnings says what makes the report less than it seems.
func warnings(t *traffic, r *report, sent []int) []string {
	list := append([]string{}, t.doubts...)
	for _, skip := range t.skips {
		list = append(list, "skipped "+skip)
	}
	if more := t.skipped - len(t.skips); more > 0 {
		list = append(list, fmt.Sprintf("skipped %d more unreadable lines", more))
	}
	if r.Requests == 0 {
		return append(list, "no request's path begins with the --path prefix")
	}

	if most := slices.Max(sent); r.Requests >= 10 && most >= r.Requests-r.Requests/10 {
		list = append(list, fmt.Sprintf("%s of requests come from one address, %s. If that is a proxy, "+
			"log the client's address, or pick its field with --key-field", percent(most, r.Requests), t.clients[slices.Index(sent, most)]))
	}

	whole := 0
	for _, req := range t.requests {
		if req.micro == 0 {
			whole++
		}
	}
	if whole <= r.Requests/2 {
		return list
	}
	const coarse = "the log's timestamps are whole seconds, so a second's requests seem to arrive together"
	for _, l := range r.Limits {
		if l.candidate.needsFinerTime() {
			list = append(list, fmt.Sprintf("the result for %q is unreliable: %s", l.Limit, coarse))
		}
	}
	if len(r.Peaks) > 0 {
		list = append(list, "the figures per second are unreliable: "+coarse)
	}
	return list
}

// needsFinerTime reports whether being a second off is a tenth of what c goes
// by, or more.
func (c candidate) needsFinerTime() bool {
	if c.Period == 0 {
		return false
	}
	unit := c.Period.Seconds() / float64(c.N)
	return c.Period <= time.Second || c.Period.Seconds()*float64(c.Capacity) < 10*float64(c.N) || c.Kind == core.KindLeaky && unit < 1
}
