package clients

import "time"

const (
	// A party starts flooding when the server refuses floodCalls of its calls within one
	// interval, and stops after an interval with fewer calls than that. Meanwhile the server
	// is asked once an interval. So memory is used only where it saves nine calls in ten,
	// and it is never much older than a person would notice.
	floodCalls = 10
	interval   = 100 * time.Millisecond

	// Watched parties take some megabytes at this bound. One key's members get only a part
	// of it, so that they cannot keep other keys from being watched.
	maxWatched        = 16_384
	maxWatchedMembers = maxWatched / 4
)

// flood is how a party has behaved in the present interval. A member's calls are its key's too.
type flood struct {
	watched  bool // its calls are counted, and it is kept until the interval ends
	flooding bool
	calls    int  // until it is flooding, only those that the server refused
	answered bool // the server has answered one
}

// watch starts to count the calls of a member and its key, as far as the bounds allow.
func (r *record) watch(member *party) {
	if !r.key.watched && r.table.startWatching(&r.key) {
		time.AfterFunc(interval, r.endInterval)
	}
	if r.key.watched && !member.watched && r.watchedMembers < maxWatchedMembers && r.table.startWatching(member) {
		r.watchedMembers++
	}
}

func (t *Table) startWatching(p *party) bool {
	if p.watched = t.watched.Add(1) <= maxWatched; !p.watched {
		t.watched.Add(-1)
	}
	return p.watched
}

func (f *flood) countRefusal() {
	if f.watched && !f.flooding {
		f.calls++
		f.flooding = f.calls >= floodCalls
	}
}

// endInterval forgets the parties that are not flooding, and starts another interval if the key is.
func (r *record) endInterval() {
	r.shard.Lock()
	defer r.shard.Unlock()
	failing := r.server.Failing()
	keyGoesOn := r.key.goesOn(failing)
	for id, member := range r.members {
		if member.watched && (!keyGoesOn || !member.goesOn(failing)) {
			r.table.stopWatching(member)
			r.watchedMembers--
			r.dropMember(id)
		}
	}
	if keyGoesOn {
		time.AfterFunc(interval, r.endInterval)
		return
	}
	r.table.stopWatching(&r.key)
	r.dropKey()
}

// goesOn ends a party's interval. Few calls are no sign that a flood has died down if they
// are stuck at the server. And while that fails, only its memory can keep a party refused.
func (p *party) goesOn(serverFailing bool) bool {
	stuck := p.visits > 0 && !p.answered
	goesOn := p.flooding && (p.calls >= floodCalls || stuck || serverFailing)
	p.calls, p.answered = 0, false
	return goesOn
}

func (t *Table) stopWatching(p *party) {
	t.watched.Add(-1)
	p.flood, p.copies, p.spare = flood{}, nil, 0
}
