// Package clients keeps one record for each key that this process is dealing with. A record
// tracks which of the key's calls are under way and, if the key is flooding, holds its deny
// cache. The package sends nothing, and decides no request.
//
// A record has an entry for the key as a whole and one for each member, and treats
// both kinds alike.
//
// The deny cache can only refuse. A key's own counter or block refuses all its members, so
// changing the member is no way round. A Reset, Block or refund on this replica applies to it at once.
//
//	table.go                makes and drops records
//	slots.go                limits how many of a key's calls are sent at once, and picks the next
//	floods.go               who is flooding; the only timer
//	denycache.go, state.go  a flooding key's latest counters, whatever order the replies come in
//
// Every exported method takes the lock of the record's shard, as does the timer of a flood.
package clients

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/queue"
)

// With this many shards, a flood of one key rarely holds the lock that another key needs.
const shards = 64

// Table holds the records. It is safe for concurrent use.
type Table struct {
	seed   maphash.Seed
	origin time.Time // the durations in records count from here

	active  atomic.Int64 // calls under way, of all keys
	shared  atomic.Int64 // the shared slots that are taken
	watched atomic.Int64 // entries

	shards [shards]shard
}

type shard struct {
	sync.Mutex
	records map[uint64]*record
}

// NewTable returns an empty table.
func NewTable() *Table {
	t := &Table{seed: maphash.MakeSeed(), origin: time.Now()}
	for i := range t.shards {
		t.shards[i].records = map[uint64]*record{}
	}
	return t
}

// ID names one member of a limiter's key. Its parts are hashes under a secret seed, so
// that no key is held in the clear, and no client can choose keys that collide.
type ID struct{ key, member uint64 }

// Identify returns whom a step is for.
func (t *Table) Identify(step *core.Step) ID {
	key := maphash.Comparable(t.seed, [2]uint64{maphash.String(t.seed, step.Limiter), maphash.String(t.seed, step.Key)})
	return ID{key, maphash.String(t.seed, step.Member)}
}

// Server is where a key's counters are.
type Server interface{ Failing() bool }

// record is all that is known of one key.
type record struct {
	table *Table
	shard *shard
	id    uint64

	key     entry
	members map[uint64]*entry

	server         Server // of its latest call
	normal, hot    int    // how many calls are normal, and how many hot ones have a slot
	wasHot         bool   // at some time since the key last had no calls
	watchedMembers int
	replies        replies
}

// entry is the state of a key as a whole, or of one of its members.
type entry struct {
	active int // calls that have entered and not left

	slots    int // decisions that have a slot
	maxSlots int // how many may have one
	backlog  queue.Queue[*Call]
	next     *Call // of a member: its one call in the key's backlog

	flood
	denyCache
}

func (t *Table) shardOf(id ID) *shard { return &t.shards[id.key%shards] }

// open returns an ID's record and member, which it makes if need be.
func (t *Table) open(id ID) (*record, *entry) {
	sh := t.shardOf(id)
	r := sh.records[id.key]
	if r == nil {
		r = &record{table: t, shard: sh, id: id.key, members: map[uint64]*entry{}}
		sh.records[id.key] = r
	}
	member := r.members[id.member]
	if member == nil {
		member = &entry{}
		r.members[id.member] = member
	}
	return r, member
}

// dropMember and dropKey drop an entry if it is idle. A key is never idle while one of its members is not.
func (r *record) dropMember(id uint64) {
	if r.members[id].isIdle() {
		delete(r.members, id)
	}
}

func (r *record) dropKey() {
	if r.key.isIdle() {
		delete(r.shard.records, r.id)
	}
}

func (e *entry) isIdle() bool { return e.active == 0 && !e.watched }
