package memory

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

// checkTable returns the table's slots, having checked what searches rely on.
func checkTable(t require.TestingT, tb *table) []slot {
	var held []slot
	next := 0
	for i, s := range tb.slots {
		if s.hash == 0 {
			continue
		}
		if len(held) > 0 && s.hash <= held[len(held)-1].hash || i != max(next, tb.home(s.hash)) {
			require.Failf(t, "slots must be in order, each as near its home as that allows", "slot %d of %v", i, tb.slots)
		}
		held, next = append(held, s), i+1
	}
	require.Len(t, held, tb.len)
	if tb.slots != nil {
		require.Less(t, max(next, tb.homes), len(tb.slots), "an empty slot ends the table")
	}
	return held
}

func TestTableAgreesWithAMap(t *testing.T) {
	// Runs of neighbours, above all at the ends, are what a good hash rarely gives.
	hashes := rapid.OneOf(
		rapid.Uint64Range(1, 40), rapid.Uint64Range(math.MaxUint64-40, math.MaxUint64), rapid.Uint64Min(1))
	strides := rapid.SampledFrom([]uint64{1, 1 << 55, 0x9e3779b97f4a7c15})

	seeded.Check(t, 100, func(t *rapid.T) {
		var tb table
		model := map[uint64]int64{}
		serial := int64(0)
		t.Repeat(map[string]func(*rapid.T){
			"insert": func(t *rapid.T) {
				hash, stride := hashes.Draw(t, "first"), strides.Draw(t, "stride")
				for range rapid.IntRange(1, 100).Draw(t, "count") {
					if _, held := model[hash]; !held && hash != 0 {
						serial++
						tb.insert(hash).value, model[hash] = serial, serial
					}
					hash += stride
				}
			},
			"find": func(t *rapid.T) {
				hash := hashes.Draw(t, "hash")
				_, want := model[hash]
				_, found := tb.find(hash)
				require.Equal(t, want, found)
			},
			"remove": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip("empty")
				}
				hash := rapid.SampledFrom(slices.Sorted(maps.Keys(model))).Draw(t, "hash")
				i, _ := tb.find(hash)
				tb.remove(i)
				delete(model, hash)
				_, found := tb.find(hash)
				require.False(t, found)
			},
			"sweep": func(t *rapid.T) {
				tenths := rapid.Int64Range(0, 10).Draw(t, "tenths")
				tb.removeFunc(func(s *slot) bool { return s.value%10 < tenths })
				maps.DeleteFunc(model, func(_ uint64, value int64) bool { return value%10 < tenths })
				require.LessOrEqual(t, tb.homes, 4*len(model)+min(len(model), 1)*8, "a sweep gives memory back")
			},
			"": func(t *rapid.T) {
				require.Len(t, checkTable(t, &tb), len(model))
				for hash, want := range model {
					if i, found := tb.find(hash); !found || tb.slots[i].value != want {
						t.Fatalf("hash %d lost its value", hash)
					}
				}
			},
		})
	})
}

func TestBulkMemoryHoldsNoPointers(t *testing.T) {
	for _, typ := range []reflect.Type{reflect.TypeFor[slot](), reflect.TypeFor[algorithm.Entry]()} {
		for field := range typ.Fields() {
			assert.Contains(t, []reflect.Kind{reflect.Int64, reflect.Uint64}, field.Type.Kind(), "%v.%s", typ, field.Name)
		}
	}
	assert.EqualValues(t, 32, reflect.TypeFor[slot]().Size())
}

func TestSlotKeepsItsRateIndexStampFlagsAndDetailApart(t *testing.T) {
	const between = stampMask | running | usedUp
	for _, index := range []int{0, 1<<17 - 1} {
		for _, detail := range []int64{0, algorithm.MaxUnits - 1} {
			for _, flags := range []uint64{0, between} {
				s := slot{extra: ^uint64(between) | flags}
				s.setRateIndex(index)
				s.setDetail(detail)
				assert.Equal(t, index, s.rateIndex())
				assert.Equal(t, detail, s.detail())
				assert.Equal(t, flags, s.extra&between)
			}
		}
	}
}
