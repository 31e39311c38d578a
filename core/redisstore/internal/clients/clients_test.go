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

func (t *Table) decision(key, member string) *Visit {
	return t.Enter(t.Identify(stepOf(key, member)), &server{}, &caller{}, new(AnyRoom()))
}

// decisions returns the visits of so many, and how many of those have a place.
func (t *Table) decisions(n int, key, member string) (visits []*Visit, inside int) {
	for i := range n {
		if visits = append(visits, t.decision(key, member)); visits[i].inside {
			inside++
		}
	}
	return visits, inside
}

// refuse has the server refuse so many calls, among others.
func (t *Table) refuse(n int, key, member string, by *server) {
	other := t.decision("somebody else", "")
	defer other.Leave(false)
	for range n {
		v := t.Enter(t.Identify(stepOf(key, member)), by, &caller{}, new(AnyRoom()))
		v.Learn(stepOf(key, member), &State{KeyBlock: 1, MemberBlock: 2}, Refused)
		v.Leave(false)
	}
}

// remembers reports whether the key is flooding, and whether the member is.
func (t *Table) remembers(key, member string) [2]bool {
	var state State
	t.Recall(t.Identify(stepOf(key, member)), stepOf(key, member), time.Now(), &state)
	return [2]bool{state.KeyBlock != 0, state.MemberBlock != 0}
}

func (t *Table) parties() (n int) {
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
	require.Zero(t, table.parties())
	require.Equal(t, [3]int64{}, [3]int64{table.visits.Load(), table.shared.Load(), table.watched.Load()})
}

func TestBacklogsOfAFewKeysLeaveRoomInTheTrack(t *testing.T) {
	const track = 1024
	table := NewTable()
	all, total := table.decisions(800, "0", "")
	assert.Equal(t, memberPlaces, total)
	for key := range 14 {
		visits, inside := table.decisions(800, strconv.Itoa(1+key), "")
		all, total = append(all, visits...), total+inside
	}
	visits, inside := table.decisions(20, "another", "")
	assert.Equal(t, 20, inside, "another key still has its own places")
	assert.LessOrEqual(t, total+inside-16*crowdSize, track, "each key's first calls go on the other track")

	for _, v := range append(all, visits...) {
		v.Leave(false)
	}
	assertEmpty(t, table)
	_, inside = table.decisions(800, "later", "")
	assert.Equal(t, memberPlaces, inside, "the shared places are free again")
}

func TestMembersTakeTurnsAtTheirKeysPlaces(t *testing.T) {
	table := NewTable()
	eve, _ := table.decisions(2000, "acme", "eve")
	table.decisions(2000, "acme", "mallory")
	require.True(t, table.decision("acme", "ada").inside, "a member's only call does not wait at all")
	ada := table.decision("acme", "ada")
	require.False(t, ada.inside)
	for _, v := range eve[crowdSize:][:3] {
		v.Leave(false)
	}
	assert.True(t, ada.inside, "it waits for one call of each colleague, and not for their backlogs")
}

func TestLateCallsOfABacklogGoLast(t *testing.T) {
	table := NewTable()
	visits, inside := table.decisions(memberPlaces+2, "a", "")
	visits[inside].caller.(*caller).late = true
	visits[0].Leave(false)
	assert.Equal(t, []bool{false, true}, []bool{visits[inside].inside, visits[inside+1].inside})
}

func TestPropertyPlacesAreBoundedAndNoneIsIdleWhileACallWaits(t *testing.T) {
	seeded.Check(t, 200, func(t *rapid.T) {
		table := NewTable()
		room := Room{rapid.Int64Range(0, 6).Draw(t, "key's room"), rapid.Int64Range(0, 3).Draw(t, "member's room")}
		var visits []*Visit
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "calls") {
					id := table.Identify(stepOf("a", rapid.SampledFrom([]string{"", "ada", "bob"}).Draw(t, "member")))
					visits = append(visits, table.Enter(id, &server{}, &caller{late: rapid.Bool().Draw(t, "late")}, &room))
				}
			},
			"leave": func(t *rapid.T) {
				if len(visits) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(visits)-1).Draw(t, "which")
				visits[i].Leave(false)
				visits = append(visits[:i], visits[i+1:]...)
			},
			"": func(t *rapid.T) {
				var inside int64
				ofMember := map[ID]int64{}
				for _, v := range visits {
					if hasPlace(v) {
						inside++
						ofMember[v.id]++
					}
				}
				require.LessOrEqual(t, inside, room.Key+1)
				for _, v := range visits {
					require.LessOrEqual(t, ofMember[v.id], room.Member+1)
					require.True(t, hasPlace(v) || inside > room.Key || ofMember[v.id] > room.Member, "a call waits beside a free place")
				}
			},
		})
		for _, v := range visits {
			v.Leave(false)
		}
		assertEmpty(t, table)
	})
}

func hasPlace(v *Visit) bool {
	select {
	case <-v.Turn:
		return true
	default:
		return v.Turn == nil
	}
}

func TestKeyIsCrowdedFromItsNinthCallUntilItHasNone(t *testing.T) {
	table := NewTable()
	visits, _ := table.decisions(8, "a", "")
	assert.False(t, visits[7].Crowded || visits[7].Leave(false))
	visits = append(visits, table.decision("a", ""), table.decision("a", ""))
	assert.Equal(t, []bool{false, true}, []bool{visits[8].Crowded, visits[9].Crowded})
	table.refuse(1, "a", "", &server{}) // This keeps the record.
	for _, v := range append(visits[:7], visits[8:]...) {
		assert.True(t, v.Leave(false))
	}
	assert.False(t, table.decision("a", "").Leave(false))
}

func TestMembersHaveSixteenCalmCallsBetweenThem(t *testing.T) {
	table := NewTable()
	var visits []*Visit
	for i := range 20 {
		visits = append(visits, table.decision("a", strconv.Itoa(i)))
		assert.Equal(t, i >= 16, visits[i].Crowded, i)
	}
	visits[0].Leave(false)
	assert.True(t, table.decision("a", "1").Crowded, "it is that member's second")
	assert.False(t, table.decision("a", "new").Crowded)
}

func TestFloodTakesTenRefusalsInAnIntervalAndEndsWithFewerCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		table.refuse(9, "a", "eve", &server{})
		time.Sleep(interval + 1)
		table.refuse(9, "a", "eve", &server{})
		assert.Equal(t, [2]bool{false, false}, table.remembers("a", "eve"))
		table.refuse(1, "a", "ada", &server{})
		assert.Equal(t, [2]bool{true, false}, table.remembers("a", "eve"), "a member's refusals count for its key")
		table.refuse(1, "a", "eve", &server{})
		for _, calls := range []int{0, 10, 9} {
			for range calls {
				require.Equal(t, [2]bool{true, true}, table.remembers("a", "eve"))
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
		assert.Equal(t, [2]bool{true, true}, table.remembers("on a dead server", ""))
		assert.Equal(t, [2]bool{false, false}, table.remembers("on a live one", ""))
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
		assert.Equal(t, 16_384, table.parties())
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
		assert.Equal(t, [2]bool{true, true}, table.remembers("another", "eve"))
		time.Sleep(2*interval + 1)
		assertEmpty(t, table)
	})
}

func TestMemoryOfAKeyWithManyPlansIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		table.refuse(floodCalls, "a", "", &server{})
		v, step := table.decision("a", ""), stepOf("a", "")
		for i := range 100 {
			step.Charges = []core.Charge{{Rule: core.Rule{Name: strconv.Itoa(i)}}}
			v.Learn(step, &State{Counters: make([]Counter, 1)}, Neither)
		}
		assert.Len(t, v.record.key.copies, maxCopies)
	})
}

func TestReplyAfterItsRecordWasDroppedHarmsNoNewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		other, late := table.decision("b", ""), table.decision("a", "")
		late.Leave(true)
		time.Sleep(interval + 1)
		next := table.decision("a", "")
		late.Learn(stepOf("a", ""), &State{}, Refused)
		time.Sleep(interval + 1)
		assert.Equal(t, 4, table.parties())
		next.Leave(false)
		other.Leave(false)
		assertEmpty(t, table)
	})
}
