package core

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"
)

// checkArena checks that the blocks of refs and the free ones tile the arena.
func checkArena(t require.TestingT, a *logArena, refs []logRef) {
	type block struct{ start, size int }
	var blocks []block
	for _, ref := range refs {
		_, size := blockFor(ref.len())
		blocks = append(blocks, block{ref.start(), size})
	}
	unused := 0
	for class, link := range a.freed {
		for ; link != 0 && unused <= len(a.entries); link = a.entries[link-1].until {
			blocks = append(blocks, block{int(link - 1), minLogBlock << class})
			unused += minLogBlock << class
		}
	}
	require.Equal(t, unused, a.unused, "entries on the free lists")

	slices.SortFunc(blocks, func(a, b block) int { return cmp.Compare(a.start, b.start) })
	end := 0
	for _, b := range blocks {
		if b.start != end {
			require.Failf(t, "blocks overlap or are lost", "%v", blocks)
		}
		end += b.size
	}
	require.Len(t, a.entries, end)
}

func TestLogArenaAgreesWithSlices(t *testing.T) {
	const longest = slidingSlots + 1
	seeded.Check(t, 100, func(t *rapid.T) {
		var (
			arena  logArena
			refs   []logRef
			model  [][]logEntry
			serial int64
		)
		fresh := func() logEntry {
			serial++
			return logEntry{until: serial, units: -serial}
		}
		pick := func(t *rapid.T) int {
			if len(refs) == 0 {
				t.Skip("no logs")
			}
			return rapid.IntRange(0, len(refs)-1).Draw(t, "log")
		}
		t.Repeat(map[string]func(*rapid.T){
			"new": func(*rapid.T) {
				entries := []logEntry{fresh(), fresh()}
				reusable, size := arena.freed[0] != 0, len(arena.entries)
				refs, model = append(refs, arena.put(0, entries)), append(model, entries)
				require.Equal(t, reusable, len(arena.entries) == size, "a free block is used first")
			},
			"grow": func(t *rapid.T) {
				i := pick(t)
				for range rapid.IntRange(0, longest-len(model[i])).Draw(t, "entries") {
					entry := fresh()
					refs[i] = arena.put(refs[i], append(arena.get(refs[i]), entry))
					model[i] = append(model[i], entry)
				}
			},
			"shrink": func(t *rapid.T) {
				i := pick(t)
				gone := rapid.IntRange(0, len(model[i])-2).Draw(t, "entries")
				refs[i] = arena.put(refs[i], slices.Delete(arena.get(refs[i]), 0, gone))
				model[i] = model[i][gone:]
			},
			"free": func(t *rapid.T) {
				i := pick(t)
				arena.free(refs[i])
				refs, model = slices.Delete(refs, i, i+1), slices.Delete(model, i, i+1)
			},
			"": func(t *rapid.T) {
				checkArena(t, &arena, refs)
				for i, ref := range refs {
					entries := arena.get(ref)
					require.True(t, slices.Equal(model[i], entries), "log %d", i)
					require.Greater(t, cap(entries), len(entries), "there is room for one more")
				}
			},
		})
	})
}
