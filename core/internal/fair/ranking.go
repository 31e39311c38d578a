package fair

import "container/heap"

// ranking is a heap of queues, so that the first is known without a scan.
type ranking[W comparable] struct {
	queues []*keyQueue[W]
	before func(a, b *keyQueue[W]) bool
	id     int // which of a queue's ranks is this ranking's
}

func (r *ranking[W]) first() *keyQueue[W]   { return r.queues[0] }
func (r *ranking[W]) add(l *keyQueue[W])    { heap.Push(r, l) }
func (r *ranking[W]) move(l *keyQueue[W])   { heap.Fix(r, l.ranks[r.id]) }
func (r *ranking[W]) remove(l *keyQueue[W]) { heap.Remove(r, l.ranks[r.id]) }
func (r *ranking[W]) reorder()              { heap.Init(r) }

// The other methods are for package heap.

func (r *ranking[W]) Len() int           { return len(r.queues) }
func (r *ranking[W]) Less(i, j int) bool { return r.before(r.queues[i], r.queues[j]) }

func (r *ranking[W]) Swap(i, j int) {
	r.queues[i], r.queues[j] = r.queues[j], r.queues[i]
	r.queues[i].ranks[r.id], r.queues[j].ranks[r.id] = i, j
}

func (r *ranking[W]) Push(added any) {
	l := added.(*keyQueue[W])
	l.ranks[r.id], r.queues = len(r.queues), append(r.queues, l)
}

func (r *ranking[W]) Pop() any {
	last := len(r.queues) - 1
	l := r.queues[last]
	r.queues[last], r.queues = nil, r.queues[:last]
	return l
}
