package clients

import "time"

const (
	// A key or member starts flooding when the server refuses floodCalls of its calls within one
	// interval, and stops after an interval with fewer calls than that. Meanwhile the server is
	// asked once an interval. So the deny cache is used only where it saves nine calls in ten, and
	// it is never much staler than a person would notice.
	floodCalls = 10
	interval   = 100 * time.Millisecond

	// Watched entries take some megabytes at this bound. One key's members get only a part
	// of it, so that they cannot keep other keys from being watched.
	maxWatched        = 16_384
	maxWatchedMembers = maxWatched / 4
)

// flood is how a key or member has behaved in the present interval. A member's calls are its key's too.
type flood struct {
	watched  bool // its calls are counted, and it is kept until the interval ends
	flooding bool
	calls    int  // until it is flooding, only those that the server refused
	answered bool // the server has answered one
}

// watch starts to count the calls of a member and its key, as far as the bounds allow.
func (r *record) watch(member *entry) {
	if !r.key.watched && r.table.startWatching(&r.key) {
		time.AfterFunc(interval, r.endInterval)
	}
	if r.key.watched && !member.watched && r.watchedMembers < maxWatchedMembers && r.table.startWatching(member) {
		r.watchedMembers++
	}
}

func (t *Table) startWatching(e *entry) bool {
	if e.watched = t.watched.Add(1) <= maxWatched; !e.watched {
		t.watched.Add(-1)
	}
	return e.watched
}

func (f *flood) countRefusal() {
	if f.watched && !f.flooding {
		f.calls++
		f.flooding = f.calls >= floodCalls
	}
}

// endInterval stops watching the entries that are not flooding, and starts another interval if the key is.
func (r *record) endInterval() {
	r.shard.Lock()
	defer r.shard.Unlock()
	failing := r.server.Failing()
	keyFlooding := r.key.keepsFlooding(failing)
	for id, member := range r.members {
		if member.watched && (!keyFlooding || !member.keepsFlooding(failing)) {
			r.table.stopWatching(member)
			r.watchedMembers--
			r.dropMember(id)
		}
	}
	if keyFlooding {
		time.AfterFunc(interval, r.endInterval)
		return
	}
	r.table.stopWatching(&r.key)
	r.dropKey()
}

// keepsFlooding ends an entry's interval, and reports whether its flood goes on. Few calls are
// no sign that a flood has died down if they are stuck at the server. And while the server
// fails, only the deny cache can keep the key or member refused.
func (e *entry) keepsFlooding(serverFailing bool) bool {
	stuck := e.active > 0 && !e.answered
	flooding := e.flooding && (e.calls >= floodCalls || stuck || serverFailing)
	e.calls, e.answered = 0, false
	return flooding
}

func (t *Table) stopWatching(e *entry) {
	t.watched.Add(-1)
	e.flood, e.cached, e.spare = flood{}, nil, 0
}
