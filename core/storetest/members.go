package storetest

import (
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func memberRules() []rule {
	return slices.Concat(
		forEach("a member's refusal spends nothing of the key's", func(b *bench, limit algorithm) {
			l := b.limiter(core.FixedWindow(5, day), limit(1, hour).PerMember())
			b.admits(l.Member("ada"), 1, 20)
			require.Equal(b, "1h-member", b.refused(l.Member("ada"), 1, hour).Name)
			b.left(l.Member("ada"), 4, 0)
			b.left(l.Member("bob"), 4, 1)
			b.left(l, 4, 1)
		}),
		forEach("the key's refusal spends nothing of a member's", func(b *bench, limit algorithm) {
			l := b.limiter(limit(3, hour).PerMember(), core.FixedWindow(4, day))
			b.passes(l.Member("ada"), 3, 0)
			require.Equal(b, "24h", b.refused(l.Member("bob"), 2, day).Name)
			b.left(l.Member("bob"), 3, 1)
		}),
		forEach("a member's counter belongs to one key", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, hour).PerMember())
			for _, pair := range [][2]string{{"a", "b"}, {"b", "a"}, {"a", "a"}, {"b", "b"}, {"ab", ""}, {"", "ab"}, {"a", ""}, {"a:", "b"}, {"a", ":b"}, {"a", "{\x00}"}} {
				b.key = pair[0]
				b.admits(l.Member(pair[1]), 1, 2)
			}
		}),
		forEach("a PerMember limit shares no counter with a key's limit of its name", func(b *bench, limit algorithm) {
			b.passes(b.limiter(limit(2, hour).Named("n")), 2, 0)
			b.passes(b.limiter(limit(2, hour).Named("n").PerMember()), 1, 1)
		}),
		forEach("Member and Plan compose in either order", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, hour).PerMember())
			planFirst, err := l.Plan(limit(5, hour).PerMember())
			require.NoError(b, err)
			memberFirst, err := l.Member("ada").Plan(limit(5, hour).PerMember())
			require.NoError(b, err)
			b.passes(planFirst.Member("ada"), 2, 3)
			b.passes(memberFirst, 1, 2)
			b.left(planFirst, 5)
		}),
		forEach("one ticket settles the key's limits and the member's", func(b *bench, limit algorithm) {
			l := b.limiter(core.SlidingWindow(100, day), limit(10, hour).PerMember()).Member("ada")
			ticket := b.reserve(l, 6)
			require.Equal(b, "ada", ticket.Member())
			b.settle(ticket, 2)
			b.left(l, 98, 8)
			b.settle(ticket, 13)
			b.left(l.Member("bob"), 87, 10)
			require.EqualValues(b, 13, b.usage(l)[1].Used, "Used includes debt")
		}),
		forEach("Reset forgets one member, or else the key and member \"\"", func(b *bench, limit algorithm) {
			l := b.limiter(core.FixedWindow(9, day), limit(2, hour).PerMember())
			for _, member := range []string{"", "ada", "bob"} {
				b.passes(l.Member(member), 2, 0)
			}
			require.NoError(b, l.Member("ada").Reset(b.Context(), b.key))
			b.left(l.Member("ada"), 3, 2)
			b.left(l, 3, 0)
			require.NoError(b, l.Reset(b.Context(), b.key))
			b.left(l, 9, 2)
			b.left(l.Member("bob"), 9, 0)
		}),
		forEach("members in parallel are admitted exactly both limits", func(b *bench, limit algorithm) {
			l := b.limiter(core.FixedWindow(70, day), limit(10, hour).PerMember())
			var calls atomic.Int64
			var admitted [8]atomic.Int64
			require.EqualValues(b, 70, together(64, 4, func() bool {
				member := int(calls.Add(1)) % len(admitted)
				d, err := l.Member(strconv.Itoa(member)).Allow(b.Context(), b.key)
				return assert.NoError(b, err) && d.Allowed && assert.LessOrEqual(b, admitted[member].Add(1), int64(10))
			}))
			for i := range admitted {
				b.left(l.Member(strconv.Itoa(i)), 0, 10-admitted[i].Load())
			}
		}),
	)
}
