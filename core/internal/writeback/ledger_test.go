package writeback

import (
	"cmp"
	"io"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// quota is a rule of about the size of a real one.
type quota struct {
	anchor int64
	_      [13]int64
}

func (quota) Counter() Counter { return Counter{Name: "month", Kind: algorithm.Monthly} }

// book is a store that adds up what it is given.
type book struct {
	replicas int64

	mu          sync.Mutex
	lag         time.Duration
	down        func(key string) bool
	writes      Delivery
	used        map[string]int64
	reads, told int
	failure     error
	keys        []string // in the order of their writes
}

func (b *book) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *book) fail(down func(string) bool) { b.with(func() { b.down = down }) }

func always(string) bool { return true }

func (b *book) Replicas() int64 { return b.replicas }

func (b *book) Dropping(error) { b.with(func() { b.told++ }) }

func (b *book) Read(c Change[quota]) (err error) {
	b.with(func() {
		if b.reads++; b.down != nil && b.down(c.Owner.Key) {
			err = cmp.Or(b.failure, io.EOF)
		}
	})
	return err
}

func (b *book) Write(c Change[quota]) (mark algorithm.Mark, delivery Delivery) {
	time.Sleep(b.lag)
	b.with(func() {
		b.keys, delivery = append(b.keys, c.Owner.Key), b.writes
		if mark = (algorithm.Mark{7}); delivery != NotDone && (c.Units > 0 || c.Mark == mark) {
			b.used[c.Owner.Key] += c.Units
		}
	})
	return mark, delivery
}

func inBubble(t *testing.T, maxBytes int, test func(*testing.T, *Ledger[quota], *book)) {
	synctest.Test(t, func(t *testing.T) {
		b := &book{replicas: 1, used: map[string]int64{}}
		test(t, New(b, NewClock(), maxBytes), b)
	})
}

func change(key string, units int64) Change[quota] {
	return Change[quota]{Owner: memory.Owner{Key: key}, Units: units, Mark: algorithm.Mark{7}, Until: time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour).UnixMicro()}
}

func add(l *Ledger[quota], key string, units int64) *Debt[quota] {
	return l.Add(change(key, units))
}

func TestChangesToOneCounterAreMerged(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(always)
		for range 1000 {
			l.Reduce(add(l, "a", 5), 2)
			add(l, "a", -1)
		}
		b.fail(nil)
		require.NoError(t, l.Flush(t.Context()))
		assert.EqualValues(t, 2000, b.used["a"])
		assert.Len(t, b.keys, 2, "the charges, and the refunds")
	})
}

func TestChangesToOtherWindowsOrMarksAreNotMerged(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(always)
		add(l, "a", 100)
		add(l, "a", -1)
		sooner, unknownMark := change("a", 10), change("a", -20)
		sooner.Until, unknownMark.Mark = time.Now().Add(time.Second).UnixMicro(), algorithm.Mark{8}
		l.Add(sooner)
		l.Add(unknownMark)
		time.Sleep(2 * time.Second)
		b.fail(nil)
		require.NoError(t, l.Flush(t.Context()))
		assert.EqualValues(t, 99, b.used["a"])
	})
}

// A framework may use a key's buffer again.
func TestDebtHasItsOwnCopyOfTheKey(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], _ *book) {
		key := strconv.Itoa(1234)
		assert.NotEqual(t, reflect.ValueOf(key).Pointer(), reflect.ValueOf(add(l, key, 1).names).Pointer())
	})
}

func TestReductionCountsOnceWheneverItComes(t *testing.T) {
	for at := time.Duration(0); at < 100*time.Millisecond; at += 5 * time.Millisecond {
		for _, first := range []Delivery{Done, NotDone} {
			for _, reduction := range []int64{3, 5} {
				inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
					b.lag, b.writes = 22*time.Millisecond, first
					time.AfterFunc(50*time.Millisecond, func() { b.with(func() { b.writes = Done }) })
					d := add(l, "a", 10)
					for range 2 {
						time.Sleep(at)
						l.Reduce(d, reduction)
					}
					require.NoError(t, l.Flush(t.Context()))
					assert.Equal(t, 10-2*reduction, b.used["a"], "reduced every %v", at)
					assert.Zero(t, l.bytes)
					assert.Zero(t, l.owed)
				})
			}
		}
	}
}

func TestWriteInDoubtIsNeitherRepeatedNorRefunded(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		paid := add(l, "paid", 10)
		require.NoError(t, l.Flush(t.Context()))
		b.with(func() { b.writes = InDoubt })
		unsure := add(l, "unsure", 10)
		l.Reduce(paid, 1)
		require.NoError(t, l.Flush(t.Context()))
		b.writes = Done
		l.Reduce(unsure, 4)
		l.Reduce(paid, 2)
		require.NoError(t, l.Flush(t.Context()))
		assert.Equal(t, map[string]int64{"paid": 7, "unsure": 10}, b.used)
		assert.Len(t, b.keys, 4)
	})
}

func TestFailingStoreGetsFourReadsASecondAndNoWrite(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(always)
		for i := range 99 {
			add(l, strconv.Itoa(i), 1)
		}
		time.Sleep(time.Minute - time.Millisecond)
		b.with(func() {
			assert.Equal(t, 240, b.reads)
			assert.Empty(t, b.keys)
		})
	})
}

func TestAllReplicasTogetherWriteFiveThousandASecond(t *testing.T) {
	for _, replicas := range []int64{1, 3, 40, 500} {
		inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
			b.replicas, b.lag = replicas, 2*time.Millisecond
			for i := range int(15_000 / replicas) {
				add(l, strconv.Itoa(i), 1)
			}
			start := time.Now()
			require.NoError(t, l.Flush(t.Context()))
			assert.InDelta(t, 3*time.Second, time.Since(start), float64(150*time.Millisecond), "%d replicas", replicas)
		})
	}
}

func TestCounterThatIsInUseGoesFirst(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(always)
		for i := range 5000 {
			add(l, strconv.Itoa(i), 1)
		}
		time.Sleep(100 * time.Millisecond)
		b.fail(nil)
		l.Owed(memory.Owner{Key: "1234"}, quota{}.Counter(), Now)
		synctest.Wait()
		b.with(func() { assert.Contains(t, b.keys, "1234") })
	})
}

func TestDebtsOfADeadNodeHoldUpNoOthers(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(func(key string) bool { return strings.HasPrefix(key, "dead") })
		for i := range 2000 {
			add(l, "dead"+strconv.Itoa(i), 1)
			add(l, strconv.Itoa(i), 1)
		}
		time.Sleep(15 * time.Second)
		owed, _ := l.Stats()
		assert.EqualValues(t, 2000, owed)
		add(l, "later", 400)
		time.Sleep(50 * time.Second)
		b.with(func() { assert.EqualValues(t, 400, b.used["later"]) })
	})
}

func TestCancelWaitsForAWriteThatIsUnderWay(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.lag = 50 * time.Millisecond
		add(l, "a", 10)
		time.Sleep(30 * time.Millisecond)
		add(l, "a", 5)
		l.Cancel(memory.Owner{Key: "a"}, quota{}.Counter())
		b.with(func() { clear(b.used) }) // the Reset
		time.Sleep(time.Second)
		b.with(func() { assert.Empty(t, b.used) })
	})
}

func TestDebtsLapseThoughTheStoreStaysDown(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.fail(always)
		time.Sleep(24*time.Hour - time.Second)
		for i := range 3000 {
			add(l, strconv.Itoa(i), 1)
		}
		start := time.Now()
		require.NoError(t, l.Flush(t.Context()))
		assert.Less(t, time.Since(start), 1300*time.Millisecond)
		_, dropped := l.Stats()
		assert.Zero(t, dropped)
	})
}

func TestFullLedgerDropsTheSmallestAndKeepsToItsBound(t *testing.T) {
	const maxBytes = 4 << 20
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, anchors := range []int64{1, 1 << 30} {
		inBubble(t, maxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
			b.fail(always)
			before := heap()
			for i := range 100 {
				add(l, "large"+strconv.Itoa(i), 1000)
			}
			for i := range int64(150_000) {
				c := change("a key that has thirty-one"+strconv.FormatInt(i, 10), 1)
				c.Rule.anchor = i % anchors
				l.Add(c)
			}
			assert.Less(t, heap()-before, int64(maxBytes), "with %d rules", anchors)
			owed, dropped := l.Stats()
			assert.EqualValues(t, 250_000, owed+dropped)
			assert.Greater(t, owed, int64(110_000))
			b.with(func() { assert.Equal(t, 1, b.told) })
			b.fail(nil)
			require.NoError(t, l.Flush(t.Context()))
			for i := range 100 {
				assert.EqualValues(t, 1000, b.used["large"+strconv.Itoa(i)])
			}
		})
	}
}

func TestClosedStoreEndsTheTries(t *testing.T) {
	inBubble(t, MaxBytes, func(t *testing.T, l *Ledger[quota], b *book) {
		b.down, b.failure = always, ErrClosed
		add(l, "a shard is being replaced", 1)
		time.Sleep(600 * time.Millisecond)
		b.fail(nil)
		require.NoError(t, l.Flush(t.Context()))

		b.with(func() { b.down, b.reads = always, 0 })
		add(l, "a", 7)
		require.ErrorIs(t, l.Flush(t.Context()), ErrClosed)
		time.Sleep(time.Hour)
		owed, dropped := l.Stats()
		b.with(func() { assert.Equal(t, []int64{0, 7, 5, 1}, []int64{owed, dropped, int64(b.reads), int64(b.told)}) })
	})
}

func TestSlowAnswerDoesNotSetTheClockBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, sent := NewClock(), time.Now()
		assert.Equal(t, time.Hour.Microseconds(), c.sync(sent, sent.Add(time.Hour).UnixMicro()))
		time.Sleep(time.Second)
		assert.Zero(t, c.sync(sent, sent.Add(time.Hour).UnixMicro()))
		assert.Equal(t, time.Hour, time.Until(c.Now()))
		assert.Zero(t, c.sync(time.Now(), time.Now().UnixMicro()), "only the first move is reported")
		assert.Zero(t, time.Until(c.Now()), "but the store's clock may have been set")
	})
}
