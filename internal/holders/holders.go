// Package holders notes which requests hold a gate's slot or a limiter's permits, so that one
// which meets the same gate or limiter again does not wait for itself.
//
// The note is kept in the gate or limiter, since several middlewares can share one, and since no place
// in a request outlasts every framework's rerouting. Only package adapter reads it.
package holders

import "sync"

// ID names a running request, and the key that it is counted under.
type ID struct {
	Request uint64  // its number, if its server gives it one
	Reply   uintptr // otherwise the address of its reply's header

	Key, Member string // empty at a gate
}

// Set is safe for concurrent use. Its zero value is empty.
type Set struct {
	mu     sync.Mutex
	passes map[ID]any // Each is an *adapter.Pass, which core cannot import.
}

// Keeper holds a Set. Embedding it adds nothing to a type's API.
type Keeper struct{ set Set }

func (k *Keeper) holders() *Set { return &k.set }

// Of returns the set of something that embeds a [Keeper].
func Of(x interface{ holders() *Set }) *Set { return x.holders() }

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
	if s.passes == nil {
		s.passes = map[ID]any{}
	}
	s.passes[id] = pass
}

// Replace notes another pass, if the request still has the old one.
func (s *Set) Replace(id ID, old, pass any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.passes[id] == old {
		s.passes[id] = pass
	}
}

// Remove undoes Add.
func (s *Set) Remove(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.passes, id)
}
