package fair

import "container/heap"

// ranking is a heap of lines, so that the first is known without a scan.
type ranking[W comparable] struct {
	lines  []*line[W]
	before func(a, b *line[W]) bool
	id     int // which of a line's ranks is this ranking's
}

func (r *ranking[W]) first() *line[W]   { return r.lines[0] }
func (r *ranking[W]) add(l *line[W])    { heap.Push(r, l) }
func (r *ranking[W]) move(l *line[W])   { heap.Fix(r, l.ranks[r.id]) }
func (r *ranking[W]) remove(l *line[W]) { heap.Remove(r, l.ranks[r.id]) }

// The other methods are for package heap.

func (r *ranking[W]) Len() int           { return len(r.lines) }
func (r *ranking[W]) Less(i, j int) bool { return r.before(r.lines[i], r.lines[j]) }

func (r *ranking[W]) Swap(i, j int) {
	r.lines[i], r.lines[j] = r.lines[j], r.lines[i]
	r.lines[i].ranks[r.id], r.lines[j].ranks[r.id] = i, j
}

func (r *ranking[W]) Push(added any) {
	l := added.(*line[W])
	l.ranks[r.id], r.lines = len(r.lines), append(r.lines, l)
}

func (r *ranking[W]) Pop() any {
	last := len(r.lines) - 1
	l := r.lines[last]
	r.lines[last], r.lines = nil, r.lines[:last]
	return l
}
