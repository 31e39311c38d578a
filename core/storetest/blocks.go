package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func (b *bench) block(l *core.Limiter, d time.Duration) {
	b.Helper()
	require.NoError(b, l.Block(b.Context(), b.key, d))
}

// blocked checks that a request is refused by a block.
func (b *bench) blocked(l *core.Limiter, retryAfter time.Duration) {
	b.Helper()
	d := b.refused(l, 1, retryAfter)
	require.True(b, d.Blocked, "%s: Blocked", b.when())
	require.Zero(b, d.Remaining, "%s: Remaining", b.when())
}

func blockRules() []rule {
	return slices.Concat(
		forEach("a blocked key is refused until the end, and spends nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(5, hour))
			b.block(l, minute)
			b.blocked(l, minute)
			require.Equal(b, []core.Usage{{Name: "1h", Limit: 5, Remaining: 5, BlockedFor: minute}}, b.usage(l))
			b.at(minute - us)
			b.blocked(l, us)
			b.at(minute)
			require.False(b, b.passes(l, 1, 4).Blocked)
		}),
		forEach("RetryAfter is the later of a block's end and the limits' wait", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, hour))
			b.passes(l, 1, 0)
			b.block(l, minute)
			b.blocked(l, hour)
			b.block(l, day)
			b.blocked(l, day)
		}),
		forEach("during a block, each enforced counter waits for its end", func(b *bench, limit algorithm) {
			b.block(b.limiter(limit(5, hour)), minute)
			require.Equal(b, minute, b.call(b.store.Take, b.step(limit(5, hour), 1)).Wait)
		}),
		forEach("a ticket from before a block can be settled", func(b *bench, limit algorithm) {
			l := b.limiter(limit(5, hour))
			ticket := b.reserve(l, 3)
			b.block(l, minute)
			b.settle(ticket, 1)
			b.left(l, 4)
		}),
		[]rule{
			{"Block reports both blocks, and charges nothing", func(b *bench) {
				l, step := b.limiter(core.TokenBucket(5, hour)), b.step(core.TokenBucket(5, hour), 1)
				b.block(l, minute)
				step.Member, step.Block = "ada", hour
				result, err := b.store.Block(b.Context(), step)
				require.NoError(b, err)
				require.Equal(b, []time.Duration{minute, hour}, []time.Duration{result.KeyBlock, result.MemberBlock})
				require.Equal(b, b.clock.Now().UnixMicro(), result.Now.UnixMicro(), "Result.Now is the store's clock")
				b.left(l, 5)
			}},
			{"blocks never add up, and the latest end wins", func(b *bench) {
				l := b.limiter(core.TokenBucket(5, hour))
				for range 10 {
					b.block(l, 3*second)
				}
				b.at(second)
				b.block(l, ms)
				b.blocked(l, 2*second)
				b.block(l, 366*day)
				b.blocked(l, 366*day)
			}},
			{"a block covers every plan and member, but no other key or limiter", func(b *bench) {
				b.block(b.limiter(core.TokenBucket(5, hour)), minute)
				b.blocked(b.limiter(core.Daily(5, nil)), minute)
				b.blocked(b.limiter(core.Daily(5, nil).Shadow()), minute)
				b.blocked(b.limiter(core.Daily(5, nil).PerMember()).Member("ada"), minute)
				b.passes(b.named("other", core.TokenBucket(5, hour)), 1, 4)
				b.key = "other"
				b.passes(b.limiter(core.TokenBucket(5, hour)), 1, 4)
			}},
			{"a member's block covers only that member, under any limits", func(b *bench) {
				l := b.limiter(core.TokenBucket(5, hour))
				b.block(l.Member("ada"), minute)
				b.blocked(l.Member("ada"), minute)
				b.passes(l.Member("bob"), 1, 4)
				b.passes(l, 1, 3)
			}},
			{"Reset lifts the block of its own key or member", func(b *bench) {
				l := b.limiter(core.TokenBucket(5, hour))
				b.block(l, minute)
				b.block(l.Member("ada"), hour)
				b.block(l.Member("bob"), hour)
				require.NoError(b, l.Member("ada").Reset(b.Context(), b.key))
				b.blocked(l.Member("ada"), minute)
				require.NoError(b, l.Reset(b.Context(), b.key))
				b.passes(l.Member("ada"), 1, 4)
				b.blocked(l.Member("bob"), hour)
			}},
		},
	)
}

func banRules() []rule {
	return slices.Concat(
		forEach("no room starts a ban, which requests do not extend", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, minute).WithBan(hour))
			b.passes(l, 2, 0)
			b.blocked(l, hour)
			b.at(second)
			b.blocked(l, hour-second)
			b.at(hour - us)
			b.blocked(l, us)
			b.at(hour)
			b.passes(l, 2, 0)
		}),
		forEach("a ban that is shorter than the wait does not shorten it", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, hour).WithBan(minute))
			b.passes(l, 1, 0)
			b.blocked(l, hour)
			require.Equal(b, minute, b.usage(l)[0].BlockedFor)
		}),
		forEach("a PerMember limit bans only its member, even member \"\"", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, minute).PerMember().WithBan(hour))
			for _, member := range []string{"", "ada", "bob"} {
				b.passes(l.Member(member), 1, 0)
				b.blocked(l.Member(member), hour)
				b.blocked(b.limiter(core.Daily(5, nil)).Member(member), hour)
			}
			b.blocked(b.limiter(limit(5, day)), hour) // A limiter without a member has member "".
			require.NoError(b, l.Reset(b.Context(), b.key))
			b.passes(l, 1, 0)
		}),
		[]rule{
			{"another limit's refusal starts no ban", func(b *bench) {
				l := b.limiter(core.FixedWindow(5, hour).WithBan(day), core.FixedWindow(1, minute))
				b.passes(l, 1, 0)
				require.False(b, b.refused(l, 1, minute).Blocked)
			}},
			{"one request starts every ban that it earns", func(b *bench) {
				l := b.limiter(core.FixedWindow(1, second).WithBan(2*minute), core.FixedWindow(1, 2*second).WithBan(minute),
					core.FixedWindow(1, second).PerMember().WithBan(hour))
				b.passes(l.Member("ada"), 1, 0)
				b.blocked(l.Member("ada"), hour)
				b.blocked(l.Member("bob"), 2*minute)
			}},
			{"a blocked member cannot get its key banned", func(b *bench) {
				l := b.limiter(core.FixedWindow(1, second).WithBan(day))
				b.passes(l.Member("ada"), 1, 0)
				b.block(l.Member("ada"), minute)
				b.blocked(l.Member("ada"), minute)
				require.Zero(b, b.usage(l)[0].BlockedFor)
			}},
			{"neither Peek nor a delay above MaxDelay starts a ban", func(b *bench) {
				limit := leakyBucket(5, 5*second).WithBan(hour)
				step := b.step(limit, 2)
				step.MaxDelay = 0
				b.call(b.store.Take, step)
				require.Equal(b, 2*second, b.call(b.store.Take, step).Wait)
				b.passes(b.limiter(limit), 3, 0)
				b.call(b.store.Peek, step)
				require.Zero(b, b.usage(b.limiter(limit))[0].BlockedFor)
			}},
		},
	)
}
