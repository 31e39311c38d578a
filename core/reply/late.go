package reply

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
)

// WriteLate is [Headers.Write] for an admitted request whose reply is going out with
// the given status, or 0 if that is not known. The reply may hold the headers of an
// upstream or an inner limiter, even several lines of each, and is left with one set.
// That is theirs if they refused the request, and otherwise the one with the fewest units left.
func (h Headers) WriteLate(to Header, l *core.Limiter, a *core.Admission, status int) {
	if a.Name == "" {
		return
	}
	// An inner limiter's refusal can have any status, and may have chosen to show no units.
	limiterRefused := get(to, "Cache-Control") == "no-store" && (status == http.StatusTooManyRequests || get(to, retryAfterHeader) != "")
	refused := status == http.StatusTooManyRequests || limiterRefused
	put := func(to Header, names []string, limit, remaining, reset int64) {
		if held := keepOneSet(to, names, refused); !limiterRefused && (!refused || !held) {
			putIfTighter(to, names, limit, remaining, reset)
		}
	}
	if h.hasXRateLimit() {
		put(to, []string{limitHeader, remainingHeader, resetHeader}, a.Limit, a.Remaining, h.reset(a))
	}
	if h&IETF != 0 {
		writeIETF(to, l, a)
	}
	if h&PerLimit != 0 {
		for u := range perLimit(a) {
			put(to, perLimitNames(u.Name), u.Limit, u.Remaining, seconds(u.ResetAfter))
		}
	}
}

// keepOneSet reduces repeated lines to one set, and reports whether there is any. Of
// the sets in a refusal, the last comes from furthest in, and so is the one that refused.
func keepOneSet(h Header, names []string, refused bool) bool {
	list := get(h, names[1])
	if list == "" {
		return false
	}
	remainders := strings.Split(list, ", ")
	keep, fewest := len(remainders)-1, int64(math.MaxInt64)
	for i, text := range remainders {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n <= fewest && !refused {
			keep, fewest = i, n
		}
	}
	kept := map[string]string{} // all are read first, since fasthttp's Del reorders other lines
	for _, name := range names {
		if lines := strings.Split(get(h, name), ", "); len(lines) == len(remainders) && lines[keep] != "" {
			kept[name] = lines[keep]
		}
	}
	for name, line := range kept {
		replace(h, name, line)
	}
	return true
}
