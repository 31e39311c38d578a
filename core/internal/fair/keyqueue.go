package fair

import (
	"slices"
	"sort"
)

// keyQueue is one key's waiting requests. It is never empty.
type keyQueue[W comparable] struct {
	key     Key
	waiters []waiter[W] // the lowest priority first, and within a priority the oldest first
	holding
	since  uint64 // when it began to wait with that many running
	served bool   // it has had a slot since it began to wait
	ranks  [2]int // where it stands among those to serve, and among those to shed
}

type waiter[W comparable] struct {
	request  W
	priority int
	arrived  uint64
}

// lowest returns the oldest request of the lowest priority.
func (l *keyQueue[W]) lowest() *waiter[W] { return &l.waiters[0] }

// highest returns the newest request of the highest priority.
func (l *keyQueue[W]) highest() *waiter[W] { return &l.waiters[len(l.waiters)-1] }

// next returns the index of the request to serve.
func (l *keyQueue[W]) next(newestFirst bool) int {
	if newestFirst {
		return len(l.waiters) - 1
	}
	return sort.Search(len(l.waiters), func(i int) bool { return l.waiters[i].priority == l.highest().priority })
}

func (l *keyQueue[W]) insert(w waiter[W]) {
	i := sort.Search(len(l.waiters), func(i int) bool { return l.waiters[i].priority > w.priority })
	l.waiters = slices.Insert(l.waiters, i, w)
}

// index looks from the front, since it is mostly the oldest that give up.
func (l *keyQueue[W]) index(request W) int {
	return slices.IndexFunc(l.waiters, func(w waiter[W]) bool { return w.request == request })
}

// remove closes the gap from the nearer end.
func (l *keyQueue[W]) remove(i int) {
	if i >= len(l.waiters)/2 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
		return
	}
	copy(l.waiters[1:], l.waiters[:i])
	l.waiters[0], l.waiters = waiter[W]{}, l.waiters[1:]
}
