// Package topkeys tells who is being refused most, without logging every key:
//
//	top := topkeys.New(20)
//	limiter := core.MustNew(core.Config{Limits: limits, Observe: top.Observe})
//	...
//	for _, e := range top.Top() {
//		fmt.Println(e.Key, e.Member, e.Refused)
//	}
//
// It sees the refusals of its own process in the last four to five minutes. Its
// memory depends only on n, however many keys there are and however long they are.
//
// A member that is refused often enough is listed by itself. The rest of a key's refusals
// are added up in an entry without a Member, so no key can hide behind many members.
// To rank only whole keys, give the tracker the events with their Member cleared.
//
// Keys may be secrets, such as API tokens, and are chosen by clients. Show them
// only to those who may see them, and escape them as any other input.
package topkeys

import (
	"context"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	maxN    = 10_000
	maxText = 256 // bytes that are kept of a key or member

	// The tracker follows many more clients than it lists, so that those at the top
	// are not pushed out by the crowd.
	followedForEach = 16
	minFollowed     = 4096
)

// Entry is one client that has been refused.
type Entry struct {
	// Key and Member are as the limiter counted them. Text past 256 bytes is replaced by "…".
	// An entry without a Member has those of the key's refusals that no other entry in the list has.
	Limiter, Key, Member string

	// Refused is never too high. It is too low if the client was lost among many
	// others before it stood out.
	Refused int64
	Last    time.Time
}

// Tracker counts refusals by limiter, key and member. Make one with [New]. It is safe
// for concurrent use, and there is nothing to close.
type Tracker struct {
	n     int
	seed  maphash.Seed // secret, so that no client can aim at another's group
	start time.Time

	keys    table                 // each with all its refusals, whatever the member
	members atomic.Pointer[table] // nil until a member is refused
}

// New returns a tracker that lists up to n clients. It panics unless n is from 1 to 10,000.
func New(n int) *Tracker {
	if n < 1 || n > maxN {
		panic(fmt.Errorf("sluice: topkeys.New: n is %d, but must be from 1 to %d", n, maxN))
	}
	followed := max(n*followedForEach, minFollowed)
	return &Tracker{n: n, seed: maphash.MakeSeed(), start: time.Now(), keys: make(table, followed/groupSize)}
}

// Observe counts a refusal, and returns at once for any other event. Use it as
// [core.Config.Observe].
func (t *Tracker) Observe(_ context.Context, e core.Event) {
	if e.Decision.Allowed || e.Outcome() != "refused" {
		return
	}
	now := time.Now()
	minute, keyHash := t.minute(now), maphash.Comparable(t.seed, [2]string{e.Limiter, e.Key})
	if e.Member != "" {
		if t.members.Load() == nil {
			t.members.CompareAndSwap(nil, new(make(table, len(t.keys))))
		}
		hash := maphash.Comparable(t.seed, [3]string{e.Limiter, e.Key, e.Member})
		t.members.Load().add(hash, keyHash, &Entry{Limiter: e.Limiter, Key: e.Key, Member: e.Member, Last: now}, minute)
	}
	t.keys.add(keyHash, keyHash, &Entry{Limiter: e.Limiter, Key: e.Key, Last: now}, minute)
}

// Top returns at most n clients, the most refused first.
func (t *Tracker) Top() []Entry {
	// Keys are counted last and read first, so a refusal that is half counted is not taken for a key's own.
	minute := t.minute(time.Now())
	keys := t.keys.clients(minute)
	var members []client
	if followed := t.members.Load(); followed != nil {
		members = followed.clients(minute)
	}
	return list(t.n, keys, members)
}

func (t *Tracker) minute(now time.Time) int64 { return int64(now.Sub(t.start) / time.Minute) }

// keep returns a copy of text that holds on to at most maxText bytes of it.
func keep(text string) string {
	if len(text) <= maxText {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
