package clients

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

type server struct{ failing bool }

func (s *server) Failing() bool { return s.failing }

type caller struct{ late bool }

func (c *caller) Late() bool { return c.late }

func stepOf(key, member string) *core.Step {
	return &core.Step{Limiter: "api", Key: key, Member: member}
}

func (t *Table) decision(key, member string) *Call {
	return t.Enter(t.Identify(stepOf(key, member)), &server{}, &caller{}, new(MaxHeadroom()))
}

// decisions enters n decisions, and returns their calls and how many of those have a slot.
func (t *Table) decisions(n int, key, member string) (calls []*Call, slots int) {
	for i := range n {
		if calls = append(calls, t.decision(key, member)); calls[i].hasSlot {
			slots++
		}
	}
	return calls, slots
}

// refuse has the server refuse n calls while another is under way.
func (t *Table) refuse(n int, key, member string, by *server) {
	other := t.decision("somebody else", "")
	defer other.Leave(false)
	for range n {
		c := t.Enter(t.Identify(stepOf(key, member)), by, &caller{}, new(MaxHeadroom()))
		c.Update(stepOf(key, member), &State{KeyBlock: 1, MemberBlock: 2}, Refused)
		c.Leave(false)
	}
}

// flooding reports whether the key is flooding, and whether the member is.
func (t *Table) flooding(key, member string) [2]bool {
	var state State
	t.Lookup(t.Identify(stepOf(key, member)), stepOf(key, member), time.Now(), &state)
	return [2]bool{state.KeyBlock != 0, state.MemberBlock != 0}
}

func (t *Table) entries() (n int) {
	for i := range t.shards {
		t.shards[i].Lock()
		for _, r := range t.shards[i].records {
			n += 1 + len(r.members)
		}
		t.shards[i].Unlock()
	}
	return n
}

func assertEmpty(t require.TestingT, table *Table) {
	require.Zero(t, table.entries())
	require.Equal(t, [3]int64{}, [3]int64{table.active.Load(), table.shared.Load(), table.watched.Load()})
}

func TestBacklogsOfAFewKeysLeaveRoomInTheHotQueue(t *testing.T) {
	const hotInFlight = 1024
	table := NewTable()
	all, total := table.decisions(800, "0", "")
	assert.Equal(t, memberSlots, total)
	for key := range 14 {
		calls, slots := table.decisions(800, strconv.Itoa(1+key), "")
		all, total = append(all, calls...), total+slots
	}
	calls, slots := table.decisions(20, "another", "")
	assert.Equal(t, 20, slots, "another key still has its own slots")
	assert.LessOrEqual(t, total+slots-16*hotThreshold, hotInFlight, "each key's first calls go in the normal queue")

	for _, c := range append(all, calls...) {
		c.Leave(false)
	}
	assertEmpty(t, table)
	_, slots = table.decisions(800, "later", "")
	assert.Equal(t, memberSlots, slots, "the shared slots are free again")
}

func TestMembersTakeTurnsAtTheirKeysSlots(t *testing.T) {
	table := NewTable()
	eve, _ := table.decisions(2000, "acme", "eve")
	table.decisions(2000, "acme", "mallory")
	require.True(t, table.decision("acme", "ada").hasSlot, "a member's only call does not wait at all")
	ada := table.decision("acme", "ada")
	require.False(t, ada.hasSlot)
	for _, c := range eve[hotThreshold:][:3] {
		c.Leave(false)
	}
	assert.True(t, ada.hasSlot, "it waits for one call of each other member, and not for their backlogs")
}

func TestLateCallsOfABacklogGoLast(t *testing.T) {
	table := NewTable()
	calls, slots := table.decisions(memberSlots+2, "a", "")
	calls[slots].caller.(*caller).late = true
	calls[0].Leave(false)
	assert.Equal(t, []bool{false, true}, []bool{calls[slots].hasSlot, calls[slots+1].hasSlot})
}

func TestPropertySlotsAreBoundedAndNoneIsIdleWhileACallWaits(t *testing.T) {
	seeded.Check(t, 200, func(t *rapid.T) {
		table := NewTable()
		headroom := Headroom{rapid.Int64Range(0, 6).Draw(t, "key's headroom"), rapid.Int64Range(0, 3).Draw(t, "member's headroom")}
		var calls []*Call
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "calls") {
					id := table.Identify(stepOf("a", rapid.SampledFrom([]string{"", "ada", "bob"}).Draw(t, "member")))
					calls = append(calls, table.Enter(id, &server{}, &caller{late: rapid.Bool().Draw(t, "late")}, &headroom))
				}
			},
			"leave": func(t *rapid.T) {
				if len(calls) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(calls)-1).Draw(t, "which")
				calls[i].Leave(false)
				calls = append(calls[:i], calls[i+1:]...)
			},
			"": func(t *rapid.T) {
				var slots int64
				ofMember := map[ID]int64{}
				for _, c := range calls {
					if isReady(c) {
						slots++
						ofMember[c.id]++
					}
				}
				require.LessOrEqual(t, slots, headroom.Key+1)
				for _, c := range calls {
					require.LessOrEqual(t, ofMember[c.id], headroom.Member+1)
					require.True(t, isReady(c) || slots > headroom.Key || ofMember[c.id] > headroom.Member, "a call waits beside a free slot")
				}
			},
		})
		for _, c := range calls {
			c.Leave(false)
		}
		assertEmpty(t, table)
	})
}

func isReady(c *Call) bool {
	select {
	case <-c.Ready:
		return true
	default:
		return c.Ready == nil
	}
}

func TestKeyIsHotFromItsNinthCallUntilItHasNone(t *testing.T) {
	table := NewTable()
	calls, _ := table.decisions(8, "a", "")
	assert.False(t, calls[7].Hot || calls[7].Leave(false))
	calls = append(calls, table.decision("a", ""), table.decision("a", ""))
	assert.Equal(t, []bool{false, true}, []bool{calls[8].Hot, calls[9].Hot})
	table.refuse(1, "a", "", &server{}) // This keeps the record.
	for _, c := range append(calls[:7], calls[8:]...) {
		assert.True(t, c.Leave(false))
	}
	assert.False(t, table.decision("a", "").Leave(false))
}

func TestMembersHaveSixteenNormalCallsBetweenThem(t *testing.T) {
	table := NewTable()
	var calls []*Call
	for i := range 20 {
		calls = append(calls, table.decision("a", strconv.Itoa(i)))
		assert.Equal(t, i >= 16, calls[i].Hot, i)
	}
	calls[0].Leave(false)
	assert.True(t, table.decision("a", "1").Hot, "it is that member's second")
	assert.False(t, table.decision("a", "new").Hot)
}

func TestFloodTakesTenRefusalsInAnIntervalAndEndsWithFewerCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		table.refuse(9, "a", "eve", &server{})
		time.Sleep(interval + 1)
		table.refuse(9, "a", "eve", &server{})
		assert.Equal(t, [2]bool{false, false}, table.flooding("a", "eve"))
		table.refuse(1, "a", "ada", &server{})
		assert.Equal(t, [2]bool{true, false}, table.flooding("a", "eve"), "a member's refusals count for its key")
		table.refuse(1, "a", "eve", &server{})
		for _, n := range []int{0, 10, 9} {
			for range n {
				require.Equal(t, [2]bool{true, true}, table.flooding("a", "eve"))
			}
			time.Sleep(interval + 1)
		}
		assertEmpty(t, table)
	})
}

func TestAQuietFloodIsKeptOnlyWhileItsOwnServerFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, dead := NewTable(), &server{failing: true}
		table.refuse(floodCalls, "on a dead server", "", dead)
		table.refuse(floodCalls, "on a live one", "", &server{})
		time.Sleep(time.Second + 1)
		assert.Equal(t, [2]bool{true, true}, table.flooding("on a dead server", ""))
		assert.Equal(t, [2]bool{false, false}, table.flooding("on a live one", ""))
		table.refuse(1, "on a dead server", "", &server{})
		time.Sleep(2 * interval)
		assertEmpty(t, table)
	})
}

func TestFloodsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		for i := range 20_000 {
			table.refuse(1, strconv.Itoa(i), "", &server{})
		}
		assert.Equal(t, 16_384, table.entries())
		time.Sleep(interval + 1)
		assertEmpty(t, table)
	})
}

func TestOneKeysMembersLeaveRoomForOtherFloods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		for i := range 20_000 {
			table.refuse(1, "acme", strconv.Itoa(i), &server{})
		}
		table.refuse(floodCalls, "another", "eve", &server{})
		assert.Equal(t, [2]bool{true, true}, table.flooding("another", "eve"))
		time.Sleep(2*interval + 1)
		assertEmpty(t, table)
	})
}

func TestDenyCacheOfAKeyWithManyPlansIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		table.refuse(floodCalls, "a", "", &server{})
		c, step := table.decision("a", ""), stepOf("a", "")
		for i := range 100 {
			step.Charges = []core.Charge{{Rule: core.Rule{Name: strconv.Itoa(i)}}}
			c.Update(step, &State{Counters: make([]Counter, 1)}, Neither)
		}
		assert.Len(t, c.record.key.cached, maxCached)
	})
}

func TestReplyAfterItsRecordWasDroppedHarmsNoNewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		other, late := table.decision("b", ""), table.decision("a", "")
		late.Leave(true)
		time.Sleep(interval + 1)
		next := table.decision("a", "")
		late.Update(stepOf("a", ""), &State{}, Refused)
		time.Sleep(interval + 1)
		assert.Equal(t, 4, table.entries())
		next.Leave(false)
		other.Leave(false)
		assertEmpty(t, table)
	})
}
