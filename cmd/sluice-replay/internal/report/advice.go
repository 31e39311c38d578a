package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// advice says what to try next, and explains figures that would puzzle.
func (r *Report) advice() []string {
	list := []string{}
	for _, l := range r.Limits {
		if flags, assets := excludeFlags(l.refusedAssets); assets > l.Refused/2 {
			return append(list, fmt.Sprintf("%s of the requests that %s refuses are for assets, which a browser fetches with each page. "+
				"If the limiter will not cover those, try again with %s", percent(assets, l.Refused), l.Limit, flags))
		}
	}
	if len(r.Peaks) == 0 {
		return list
	}
	if slices.ContainsFunc(r.Peaks, func(p peakReport) bool { return p.abovePeak }) {
		list = append(list, "A suggested limit can be above the peak that it covers. A sliding window counts in 60 slots, so it can hold "+
			"a request for a sixtieth longer than its period, and the suggestion leaves room for that.")
	}
	if r.Clients < 1000 {
		covers := "the limits for 99.9% cover"
		if r.Clients < 100 {
			covers = "these limits cover"
		}
		list = append(list, fmt.Sprintf("With so few clients, %s even the busiest, who may be an abuser. "+
			"Try a lower --limit, and see whom it hits.", covers))
	}
	all := map[string]int{}
	for _, req := range r.traffic.Requests {
		all[req.Asset()]++
	}
	if flags, assets := excludeFlags(all); assets > r.Requests/2 {
		list = append(list, fmt.Sprintf("%s of the requests are for assets, which raise these figures. "+
			"If the limiter will not cover those, try again with %s", percent(assets, r.Requests), flags))
	}
	return list
}

// excludeFlags returns how many requests are for assets, and flags that leave out all but
// the rarest kinds. counts is by pattern, and has the other requests under "".
func excludeFlags(counts map[string]int) (flags string, assets int) {
	patterns := slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(p string) bool { return p == "" })
	slices.SortStableFunc(patterns, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	var list []string
	for _, pattern := range patterns {
		if assets += counts[pattern]; counts[pattern] > assets/100 {
			list = append(list, "--exclude '"+pattern+"'")
		}
	}
	return strings.Join(list, " "), assets
}
