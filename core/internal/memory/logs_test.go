package memory

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

// checkBlocks checks that the logs' blocks do not overlap, and that each has
// room for one more entry.
func checkBlocks(t require.TestingT, sh *shard) {
	var refs []logRef
	for _, ref := range sh.logRefs() {
		refs = append(refs, ref)
	}
	slices.SortFunc(refs, func(a, b logRef) int { return cmp.Compare(a.start(), b.start()) })
	end := 0
	for _, ref := range refs {
		if ref.start() < end || ref.length() >= ref.size() {
			require.Failf(t, "blocks overlap or are full", "%d of %d at %d", ref.length(), ref.size(), ref.start())
		}
		end = ref.start() + ref.size()
	}
	require.LessOrEqual(t, end, len(sh.logs))
}

func TestLogsAgreeWithSlices(t *testing.T) {
	sliding := algorithm.NewRate(algorithm.Sliding, 1, 1, time.Hour, algorithm.Calendar{})
	seeded.Check(t, 100, func(t *rapid.T) {
		var (
			sh     shard
			model  [][]algorithm.Entry // by the slot's hash, less 1; nil once it is dropped
			serial int64
		)
		fresh := func() algorithm.Entry {
			serial++
			return algorithm.Entry{Until: serial, Units: -serial}
		}
		slotOf := func(i int) *slot {
			at, _ := sh.find(uint64(i + 1))
			return &sh.slots[at]
		}
		get := func(i int) []algorithm.Entry { return logRef(slotOf(i).detail()).in(sh.logs) }
		put := func(i int, entries []algorithm.Entry) {
			c := slotOf(i)
			c.setDetail(int64(sh.putLog(logRef(c.detail()), entries)))
		}
		pick := func(t *rapid.T) int {
			i := rapid.IntRange(-1, len(model)-1).Draw(t, "log")
			if i < 0 || model[i] == nil {
				t.Skip("no such log")
			}
			return i
		}
		t.Repeat(map[string]func(*rapid.T){
			"new": func(*rapid.T) {
				model = append(model, []algorithm.Entry{fresh(), fresh()})
				sh.insert(uint64(len(model))).setRateIndex(sh.holdRate(&sliding))
				put(len(model)-1, model[len(model)-1])
			},
			"grow": func(t *rapid.T) {
				i := pick(t)
				for range rapid.IntRange(0, algorithm.MaxEntries-len(model[i])).Draw(t, "entries") {
					entry := fresh()
					put(i, append(get(i), entry))
					model[i] = append(model[i], entry)
				}
			},
			"shrink": func(t *rapid.T) {
				i := pick(t)
				gone := rapid.IntRange(0, len(model[i])-2).Draw(t, "entries")
				put(i, slices.Delete(get(i), 0, gone))
				model[i] = model[i][gone:]
			},
			"drop": func(t *rapid.T) {
				i := pick(t)
				at, _ := sh.find(uint64(i + 1))
				sh.remove(at)
				model[i] = nil
			},
			"sweep": func(t *rapid.T) {
				sh.shrinkLogs()
				require.LessOrEqual(t, cap(sh.logs), 2*sh.logSpace(), "a sweep gives memory back")
			},
			"": func(t *rapid.T) {
				checkBlocks(t, &sh)
				for i, want := range model {
					require.True(t, want == nil || slices.Equal(want, get(i)), "log %d", i)
				}
			},
		})
	})
}

func TestCopyingShrinksTheBlockOfAShrunkenLog(t *testing.T) {
	require.Equal(t, 4, newLogRef(0, maxBlock, 2).keptSize())
}
