package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// algorithmsPicture draws what the real algorithms do with the same requests.
func algorithmsPicture() string {
	const n, per, row = 5, 10 * time.Second, 76
	sent := slices.Concat([]time.Duration{0},
		slices.Repeat([]time.Duration{8 * time.Second}, 6), slices.Repeat([]time.Duration{11 * time.Second}, 6))
	x := func(at time.Duration) int64 { return 250 + int64(at/(time.Second/26)) }

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 %d" font-family="sans-serif" font-size="13" fill="#222">
<title>The same requests under the four algorithms</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="16" y="24">Each allows 5 in 10 s. One request at 0 s, six at 8 s, six at 11 s.</text>
<text x="560" y="24" fill="#1c6fb8">● goes on</text><text x="650" y="24" fill="#c2410c">× is refused</text>
`, 4*row+64)
	for i, a := range []struct {
		name, moral string
		limit       core.Limit
	}{
		{"Fixed window", "a spike where two windows meet", core.FixedWindow(n, per)},
		{"Sliding window", "never more than 5 in any 10 s", core.SlidingWindow(n, per)},
		{"Token bucket", "a burst, then what has refilled", core.TokenBucket(n, per)},
		{"Leaky bucket", "the same, held to an even pace", core.LeakyBucket(n, per)},
	} {
		base := 36 + (i+1)*row
		fmt.Fprintf(&svg, "<text x=\"16\" y=\"%d\" font-weight=\"bold\">%s</text><text x=\"16\" y=\"%d\">%s</text><path d=\"M16 %dH744\" stroke=\"#ccc\"/>\n",
			base-34, a.name, base-16, a.moral, base)
		clock, stacked := testclock.New(time.Unix(0, 0)), map[time.Duration]int{}
		limiter := core.MustNew(core.Config{Name: "figure", Limits: []core.Limit{a.limit}, Store: core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})})
		for _, at := range sent {
			clock.Set(time.Unix(0, 0).Add(at))
			d, _ := limiter.Allow(context.Background(), "client") // memory cannot fail
			at += d.Delay
			y := base - 7 - 11*stacked[at]
			if stacked[at]++; d.Allowed {
				fmt.Fprintf(&svg, "<circle cx=\"%d\" cy=\"%d\" r=\"4.5\" fill=\"#1c6fb8\"/>\n", x(at), y)
			} else {
				fmt.Fprintf(&svg, "<path d=\"M%d %dl7 7m0-7l-7 7\" stroke=\"#c2410c\" stroke-width=\"2\"/>\n", x(at)-3, y-4)
			}
		}
	}
	for s := time.Duration(0); s <= 18*time.Second; s += 2 * time.Second {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%.0f s</text>\n", x(s), 4*row+54, s.Seconds())
	}
	return svg.String() + "</svg>\n"
}
