package topkeys_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/topkeys"
)

func refuse(top *topkeys.Tracker, key string, times int) {
	for range times {
		top.Observe(context.Background(), core.Event{Limiter: "api", Key: key, Decision: core.Decision{Name: "1m", RetryAfter: 1}})
	}
}

func summary(top *topkeys.Tracker) (lines []string) {
	for _, e := range top.Top() {
		lines = append(lines, fmt.Sprint(e.Key, " ", e.Refused))
	}
	return lines
}

func TestFindsOffendersAmongAMillionKeys(t *testing.T) {
	top := topkeys.New(3)
	var wg sync.WaitGroup
	for part := range 4 {
		wg.Go(func() {
			for i := range 250_000 {
				refuse(top, strconv.Itoa(4*i+part), 1)
				if i%250 == 0 {
					refuse(top, "steady", 1)
				}
				if i%500 == 0 {
					refuse(top, "slower", 1)
				}
				if i >= 225_000 && i%100 == 0 {
					refuse(top, "latecomer", 1)
				}
			}
		})
	}
	wg.Wait()
	entries := top.Top()
	require.Len(t, entries, 3)
	for i, want := range []topkeys.Entry{{Key: "steady", Refused: 4000}, {Key: "slower", Refused: 2000}, {Key: "latecomer", Refused: 1000}} {
		assert.Equal(t, want.Key, entries[i].Key)
		assert.LessOrEqual(t, entries[i].Refused, want.Refused)
		assert.Greater(t, entries[i].Refused, want.Refused*9/10)
	}
}

func refuseMember(top *topkeys.Tracker, key, member string, times int) {
	for range times {
		top.Observe(context.Background(), core.Event{Limiter: "api", Key: key, Member: member, Decision: core.Decision{Name: "1m", RetryAfter: 1}})
	}
}

func withMembers(top *topkeys.Tracker) (lines []string) {
	for _, e := range top.Top() {
		lines = append(lines, fmt.Sprint(e.Key, "/", e.Member, " ", e.Refused))
	}
	return lines
}

func TestAKeyCannotHideBehindNewMembers(t *testing.T) {
	top := topkeys.New(2)
	for i := range 500_000 {
		refuseMember(top, "large", strconv.Itoa(i), 1)
		if i%1000 == 0 {
			refuse(top, "small", 1)
		}
	}
	assert.Equal(t, []string{"large/ 500000", "small/ 500"}, withMembers(top))
}

func TestEachRefusalOfAKeyIsListedOnce(t *testing.T) {
	for n, want := range map[int][]string{
		1: {"acme/eve 100"},
		2: {"acme/eve 100", "acme/ 26"},
		3: {"acme/eve 100", "acme/ 26", "other/eve 20"},
		4: {"acme/eve 100", "other/eve 20", "acme/ada 10", "acme/bob 9"},
		9: {"acme/eve 100", "other/eve 20", "acme/ada 10", "acme/bob 9", "acme/cy 5", "acme/ 2"},
	} {
		top := topkeys.New(n)
		for member, times := range map[string]int{"eve": 100, "ada": 10, "bob": 9, "cy": 5, "": 2} {
			refuseMember(top, "acme", member, times)
		}
		refuseMember(top, "other", "eve", 20)
		assert.Equal(t, want, withMembers(top), "a list of %d", n)
	}
}

func TestKeysWithSmallRemaindersLeaveRoomForOthers(t *testing.T) {
	top := topkeys.New(2)
	refuseMember(top, "acme", "eve", 100)
	refuseMember(top, "other", "ada", 50)
	refuseMember(top, "other", "bob", 10)
	refuse(top, "plain", 55)
	assert.Equal(t, []string{"acme/eve 100", "other/ 60"}, withMembers(top))
}

func TestMembersOfLongKeysAreToldApart(t *testing.T) {
	top, long := topkeys.New(5), strings.Repeat("k", 256)
	refuseMember(top, long+"a", "eve", 3)
	refuse(top, long+"b", 2)
	assert.Equal(t, []string{long + "…/eve 3", long + "…/ 2"}, withMembers(top))
}

func TestForgetsAfterFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := topkeys.New(5)
		refuse(top, "old", 100)
		refuse(top, "both", 10)
		time.Sleep(5*time.Minute - time.Second)
		refuse(top, "both", 2)
		assert.Equal(t, []string{"old 100", "both 12"}, summary(top))
		assert.Equal(t, time.Now(), top.Top()[1].Last)
		time.Sleep(time.Second)
		assert.Equal(t, []string{"both 2"}, summary(top))
		time.Sleep(time.Hour)
		assert.Empty(t, top.Top())
		refuse(top, "old", 1)
		assert.Equal(t, []string{"old 1"}, summary(top))
	})
}

func TestMemoryDoesNotDependOnTheKeys(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, top, long := heap(), topkeys.New(2), strings.Repeat("é", 5000)
	for i := range 10_000 {
		refuse(top, "x"+long+strconv.Itoa(i), 1)
	}
	refuse(top, "x"+long+"same start", 9)
	assert.Less(t, heap()-before, int64(2<<20))
	assert.Equal(t, "x"+long[:254]+"… 9", summary(top)[0], "long keys are told apart by all their bytes")
}

func TestCountsOnlyRefusals(t *testing.T) {
	top := topkeys.New(1)
	admitted := core.Event{Key: "a", Decision: core.Decision{Allowed: true}}
	assert.Zero(t, testing.AllocsPerRun(10, func() { top.Observe(t.Context(), admitted) }))
	top.Observe(t.Context(), core.Event{Key: "a", Err: core.ErrUnavailable})
	assert.Empty(t, top.Top())
	assert.Panics(t, func() { topkeys.New(0) })
}

func Example() {
	top := topkeys.New(10)
	limiter := core.MustNew(core.Config{
		Name:    "api",
		Limits:  []core.Limit{core.FixedWindow(2, time.Hour).PerMember()},
		Observe: top.Observe,
	})
	for user, requests := range map[string]int{"ada": 2, "bob": 5, "eve": 50} {
		for range requests {
			_, _ = limiter.Member(user).Allow(context.Background(), "acme")
		}
	}

	for _, e := range top.Top() {
		fmt.Println(e.Limiter, e.Key, e.Member, e.Refused)
	}
	// Output:
	// api acme eve 48
	// api acme bob 3
}
