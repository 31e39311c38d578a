package clients

const (
	// A key's calls are calm while it has fewer than crowdSize, which cannot fill the pipe's calm
	// track. A member's only call is calm too, so that its colleagues' backlogs cannot hold it
	// up. But a key has at most calmPlaces calm calls, or its members could crowd out other keys.
	crowdSize  = 8
	calmPlaces = 2 * crowdSize

	// All other calls are crowded, and share a track that takes 1,024 at once. Each key has
	// ownPlaces in it, and for more they draw on sharedPlaces. So it takes over sixteen to fill it.
	ownPlaces    = 32
	sharedPlaces = 512

	// One member cannot have all of its key's places.
	keyPlaces    = calmPlaces + ownPlaces + sharedPlaces
	memberPlaces = sharedPlaces
)

// Caller is who waits for a visit's turn.
type Caller interface {
	// Late reports whether an answer might no longer reach the caller in time.
	Late() bool
}

// Room is how many more requests like the present one a key and its member could be
// admitted, as far as is known. There is little use in sending many more than that.
type Room struct{ Key, Member int64 }

// AnyRoom is the room of a key of which nothing is known.
func AnyRoom() Room { return Room{keyPlaces, keyPlaces} }

// Visit is one call's stay in its key's record.
//
// A decision needs a place of its member's and one of its key's. Without them it waits in
// its member's backlog, from which one call at a time moves on to the key's. So members take
// turns, however many calls each of them has waiting.
type Visit struct {
	Turn    chan struct{} // closed when it gets a place; nil if it need not wait
	Crowded bool          // the call should travel apart from other keys'

	record       *record
	member       *party
	id           ID
	caller       Caller
	amongOthers  bool // other calls, of any key, were under way
	inside, left bool
	sent         moment // no later than its command left
}

// Enter begins a call's visit. A decision brings its room, and must wait for its Turn.
// Any other call brings nil. It counts towards a crowd, but neither waits nor keeps decisions out.
func (t *Table) Enter(id ID, server Server, caller Caller, room *Room) *Visit {
	sh := t.shardOf(id)
	sh.Lock()
	defer sh.Unlock()
	r, member := t.open(id)
	calm := r.key.visits < crowdSize || member.visits == 0 && r.calm < calmPlaces
	v := &Visit{Crowded: !calm, record: r, member: member, id: id, caller: caller, amongOthers: t.visits.Add(1) > 1, sent: r.now()}
	r.server, r.hadCrowd = server, r.hadCrowd || r.key.visits >= crowdSize
	r.key.visits++
	member.visits++
	if room != nil {
		r.resize(member, *room)
		if member.next == nil && member.inside < member.window && r.hasPlace(v.Crowded) {
			r.letIn(v)
		} else {
			v.Turn, v.Crowded, r.hadCrowd = make(chan struct{}), true, true
			member.backlog.Push(v)
			r.advance(member)
		}
	}
	if !v.Crowded {
		r.calm++
	}
	return v
}

// Resume is called when the visit has had its turn, with the room that is known by then.
func (v *Visit) Resume(room Room) {
	r := v.record
	r.shard.Lock()
	defer r.shard.Unlock()
	v.sent = r.now()
	r.resize(v.member, room)
}

// Leave ends the visit, and reports whether the key's own calls may have held it up. If
// a reply may still come, the record is kept a little longer to learn from it.
func (v *Visit) Leave(replyMayCome bool) (metCrowd bool) {
	r, member := v.record, v.member
	r.shard.Lock()
	defer r.shard.Unlock()
	if replyMayCome && v.amongOthers {
		r.watch(member)
	}
	r.table.visits.Add(-1)
	member.visits--
	r.key.visits--
	v.left, metCrowd, r.hadCrowd = true, r.hadCrowd, r.hadCrowd && r.key.visits > 0
	if v.inside {
		member.inside--
		r.key.inside--
	}
	if !v.Crowded {
		r.calm--
	} else if v.inside {
		r.countCrowded(-1)
	}
	if member.next == v {
		member.next = nil
	}
	r.advance(member)
	r.dropMember(v.id.member)
	r.dropKey()
	return metCrowd
}

// Late is for the backlogs, which hold the lock already.
func (v *Visit) Late() bool { return v.caller.Late() }

// Gone is for the backlogs too.
func (v *Visit) Gone() bool { return v.left }

// resize lets a few more calls go to the server than there is room for: see memory.spare.
func (r *record) resize(member *party, room Room) {
	r.key.window = int(min(room.Key+r.key.spare+1, keyPlaces))
	member.window = int(min(room.Member+member.spare+1, memberPlaces))
	r.advance(member)
}

// advance gives out the places that are free, after a change to one member.
func (r *record) advance(member *party) {
	r.putForward(member)
	for r.hasPlace(true) {
		v, ok := r.key.backlog.Pop()
		if !ok {
			return
		}
		r.letIn(v)
		close(v.Turn)
		v.member.next = nil
		r.putForward(v.member)
	}
}

// putForward moves a member's next call to the key's backlog, if the member has a place for it.
func (r *record) putForward(member *party) {
	if member.next != nil || member.inside >= member.window {
		return
	}
	if v, ok := member.backlog.Pop(); ok {
		member.next = v
		r.key.backlog.Push(v)
	}
}

// hasPlace may let keys of several shards take the last shared place together, which does no harm.
func (r *record) hasPlace(crowded bool) bool {
	return r.key.inside < r.key.window && (!crowded || r.crowded < ownPlaces || r.table.shared.Load() < sharedPlaces)
}

func (r *record) letIn(v *Visit) {
	v.inside = true
	v.member.inside++
	r.key.inside++
	if v.Crowded {
		r.countCrowded(1)
	}
}

// countCrowded takes or gives back one of the key's own places, or past those a shared one.
func (r *record) countCrowded(change int) {
	if max(r.crowded, r.crowded+change) > ownPlaces {
		r.table.shared.Add(int64(change))
	}
	r.crowded += change
}
