// Package queue orders callers who will not wait for ever.
//
// A first-come queue that is overloaded serves each caller just too late, so that the server
// works for nobody. This one alternates between the oldest caller who still has plenty of time
// and the newest who is late. Those two are next to each other in age, so under overload it is
// the oldest who are never served. If the late ones simply went last, all whom a hiccup had made
// late would starve behind newcomers, on a server that can serve both.
package queue

// Waiter waits in a [Queue] on behalf of a caller.
type Waiter interface {
	// Late reports whether an answer might no longer reach the caller in time.
	Late() bool

	// Gone reports whether the caller has given up.
	Gone() bool
}

// Queue is ready to use when it is zero. It is not safe for concurrent use.
type Queue[W Waiter] struct {
	onTime, late []W // each with its oldest first
	lateIsNext   bool
}

// Push adds a waiter.
func (q *Queue[W]) Push(w W) {
	q.prune()
	q.onTime = append(q.onTime, w)
}

// Len returns how many wait. It may count some that are gone, while an older one is not.
func (q *Queue[W]) Len() int {
	q.prune()
	return len(q.onTime) + len(q.late)
}

// Pop takes out the waiter to serve next, if there is one that is not gone.
func (q *Queue[W]) Pop() (w W, ok bool) {
	for q.Len() > 0 {
		late := len(q.onTime) == 0 || q.lateIsNext && len(q.late) > 0
		if late {
			w = takeNewest(&q.late)
		} else {
			w = takeOldest(&q.onTime)
		}
		if !w.Gone() {
			q.lateIsNext = !late
			return w, true
		}
	}
	return w, false
}

// prune moves waiters that have become late to their list, and drops those that are gone. It
// checks only the oldest, since they are the first to run out of time.
func (q *Queue[W]) prune() {
	for len(q.onTime) > 0 && (q.onTime[0].Gone() || q.onTime[0].Late()) {
		q.late = append(q.late, takeOldest(&q.onTime))
	}
	for len(q.late) > 0 && q.late[0].Gone() {
		takeOldest(&q.late)
	}
}

// takeOldest and takeNewest clear the element, so that the array does not keep a waiter alive.
func takeOldest[W Waiter](list *[]W) (w W) {
	w, (*list)[0] = (*list)[0], w
	*list = (*list)[1:]
	return w
}

func takeNewest[W Waiter](list *[]W) (w W) {
	last := len(*list) - 1
	w, (*list)[last] = (*list)[last], w
	*list = (*list)[:last]
	return w
}
