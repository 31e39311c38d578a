package storetest

import (
	"strings"

	"github.com/sluice/sluice/core"
)

func identityRules() []rule {
	return []rule{
		{"limiter, name, algorithm, period and key each tell counters apart", func(b *bench) {
			long := strings.Repeat("k", 1<<16)
			one := core.FixedWindow(1, hour).Named("a")
			for _, l := range []*core.Limiter{
				b.limiter(one), b.named("other", one), b.named("tes", one.Named("ta")), b.limiter(one.Named("b")),
				b.named("Test", one), b.limiter(one.Named("A")), b.limiter(core.FixedWindow(1, hour+us).Named("a")),
				b.limiter(core.FixedWindow(1, day).Named("a")), b.limiter(core.SlidingWindow(1, hour).Named("a")),
				b.limiter(core.TokenBucket(1, hour).Named("a")), b.limiter(leakyBucket(1, hour).Named("a")),
				b.limiter(core.Daily(1, nil).Named("a")), b.limiter(core.Monthly(1, nil).Named("a")),
			} {
				for _, b.key = range []string{
					"", "a", "A", "a ", "a:", ":a", "*", "{}", "}x{", "{a}", "a\x00", "a\r\n", "\xfe", "\xff", long, long + "k",
				} {
					b.admits(l, 1, 2)
				}
			}
		}},
		{"limiters of one name share counters, in any order of limits", func(b *bench) {
			short, long := core.FixedWindow(2, minute), core.TokenBucket(5, hour)
			b.passes(b.limiter(short, long), 1, 1)
			b.left(b.limiter(long, short), 4, 1)
			b.passes(b.limiter(long), 1, 3)
		}},
		{"one limiter's traffic leaves another's budget alone", func(b *bench) {
			b.admits(b.named("api", core.FixedWindow(100, minute)), 5, 5)
			b.passes(b.named("login", core.FixedWindow(2, minute)), 1, 1)
		}},
	}
}
