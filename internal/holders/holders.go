// Package holders notes which requests hold a gate's slot or a limiter's permits, so that one
// which meets the same gate or limiter again does not wait for itself.
//
// The note is kept in the gate or limiter, since several middlewares can share one, and since no place
// in a request outlasts every framework's rerouting. Only package adapter reads it.
package holders

import (
	"hash/maphash"
	"sync"
)

// ID is a hash that names a running request, and the key that it is counted under.
type ID uint64

// Set is safe for concurrent use.
type Set struct {
	seed   maphash.Seed
	mu     sync.Mutex
	passes map[ID]any // Each is an *adapter.Pass, which core cannot import.
}

// Keeper holds a Set. Embedding it adds nothing to a type's API.
type Keeper struct{ set Set }

// NewKeeper returns one whose set is empty.
func NewKeeper() *Keeper { return &Keeper{Set{seed: maphash.MakeSeed(), passes: map[ID]any{}}} }

func (k *Keeper) holders() *Set { return &k.set }

// Of returns the set of something that embeds a [Keeper].
func Of(x interface{ holders() *Set }) *Set { return x.holders() }

// ID takes a request's number or, if its server gives it none, the address of its reply's header. At a gate it has no key.
func (s *Set) ID(number uint64, reply uintptr, key, member string) ID {
	id := maphash.Comparable(s.seed, [2]uint64{number, uint64(reply)})
	if key != "" {
		id ^= maphash.Comparable(s.seed, [2]string{key, member})
	}
	return ID(id)
}

// Get returns a request's pass, or nil.
func (s *Set) Get(id ID) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.passes[id]
}

// Add notes a request's pass.
func (s *Set) Add(id ID, pass any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passes[id] = pass
}

// Remove undoes Add.
func (s *Set) Remove(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.passes, id)
}
