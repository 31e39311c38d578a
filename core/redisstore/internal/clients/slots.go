package clients

const (
	// A slot is the right to send a call. A key's calls are normal while it has fewer than
	// hotThreshold, which cannot fill the pipe's normal queue. A member's only call is normal too,
	// so that other members' backlogs cannot hold it up. But a key has at most normalSlots normal
	// calls, or its members could starve other keys.
	hotThreshold = 8
	normalSlots  = 2 * hotThreshold

	// All other calls are hot, and share a queue that has up to 1,024 in flight. Each key has
	// ownSlots of those, and for more the keys draw on sharedSlots. So it takes over sixteen keys to
	// fill that queue.
	ownSlots    = 32
	sharedSlots = 512

	// One member cannot have all of its key's slots.
	keySlots    = normalSlots + ownSlots + sharedSlots
	memberSlots = sharedSlots
)

// Caller is who waits for a call to get a slot.
type Caller interface {
	// Late reports whether an answer might no longer reach the caller in time.
	Late() bool
}

// Headroom is how many more requests like the present one a key and its member could be
// admitted, as far as is known. There is little use in sending many more than that.
type Headroom struct{ Key, Member int64 }

// MaxHeadroom is the headroom of a key of which nothing is known.
func MaxHeadroom() Headroom { return Headroom{keySlots, keySlots} }

// Call tracks one call in its key's record, from [Table.Enter] to [Call.Leave].
//
// A decision needs a slot of its member's and one of its key's. Without them it waits in
// its member's backlog, from which one call at a time moves on to the key's. So members take
// turns, however many calls each of them has waiting.
type Call struct {
	Ready chan struct{} // closed when it gets a slot; nil if it need not wait
	Hot   bool          // the call should be batched apart from normal ones

	record        *record
	member        *entry
	id            ID
	caller        Caller
	concurrent    bool // other calls, of any key, were under way
	hasSlot, left bool
	sent          moment // no later than its command was sent
}

// Enter registers a call. A decision passes its headroom, and must wait until it is Ready. Any
// other call passes nil. It counts towards making the key hot, but neither waits nor keeps a
// decision from a slot.
func (t *Table) Enter(id ID, server Server, caller Caller, headroom *Headroom) *Call {
	sh := t.shardOf(id)
	sh.Lock()
	defer sh.Unlock()
	r, member := t.open(id)
	normal := r.key.active < hotThreshold || member.active == 0 && r.normal < normalSlots
	c := &Call{Hot: !normal, record: r, member: member, id: id, caller: caller, concurrent: t.active.Add(1) > 1, sent: r.now()}
	r.server, r.wasHot = server, r.wasHot || r.key.active >= hotThreshold
	r.key.active++
	member.active++
	if headroom != nil {
		r.resize(member, *headroom)
		if member.next == nil && member.slots < member.maxSlots && r.hasFreeSlot(c.Hot) {
			r.grantSlot(c)
		} else {
			c.Ready, c.Hot, r.wasHot = make(chan struct{}), true, true
			member.backlog.Push(c)
			r.advance(member)
		}
	}
	if !c.Hot {
		r.normal++
	}
	return c
}

// Resume is called when a call that waited has its slot, with the headroom that is known by then.
func (c *Call) Resume(headroom Headroom) {
	r := c.record
	r.shard.Lock()
	defer r.shard.Unlock()
	c.sent = r.now()
	r.resize(c.member, headroom)
}

// Leave ends the call. It reports whether the key was hot, in which case its own calls may have
// held this one up. If a reply may still come, the record is kept a little longer so that the
// reply can update it.
func (c *Call) Leave(replyMayCome bool) (wasHot bool) {
	r, member := c.record, c.member
	r.shard.Lock()
	defer r.shard.Unlock()
	if replyMayCome && c.concurrent {
		r.watch(member)
	}
	r.table.active.Add(-1)
	member.active--
	r.key.active--
	c.left, wasHot, r.wasHot = true, r.wasHot, r.wasHot && r.key.active > 0
	if c.hasSlot {
		member.slots--
		r.key.slots--
	}
	if !c.Hot {
		r.normal--
	} else if c.hasSlot {
		r.countHot(-1)
	}
	if member.next == c {
		member.next = nil
	}
	r.advance(member)
	r.dropMember(c.id.member)
	r.dropKey()
	return wasHot
}

// Late implements queue.Waiter for the backlogs, which call it with the lock held.
func (c *Call) Late() bool { return c.caller.Late() }

// Gone implements queue.Waiter too.
func (c *Call) Gone() bool { return c.left }

// resize lets a few more calls go to the server than there is room for: see denyCache.spare.
func (r *record) resize(member *entry, headroom Headroom) {
	r.key.maxSlots = int(min(headroom.Key+r.key.spare+1, keySlots))
	member.maxSlots = int(min(headroom.Member+member.spare+1, memberSlots))
	r.advance(member)
}

// advance gives out the slots that are free, after a change to one member.
func (r *record) advance(member *entry) {
	r.promote(member)
	for r.hasFreeSlot(true) {
		c, ok := r.key.backlog.Pop()
		if !ok {
			return
		}
		r.grantSlot(c)
		close(c.Ready)
		c.member.next = nil
		r.promote(c.member)
	}
}

// promote moves a member's next call to the key's backlog, if the member has a slot for it.
func (r *record) promote(member *entry) {
	if member.next != nil || member.slots >= member.maxSlots {
		return
	}
	if c, ok := member.backlog.Pop(); ok {
		member.next = c
		r.key.backlog.Push(c)
	}
}

// hasFreeSlot may let keys of several shards take the last shared slot together, which does no harm.
func (r *record) hasFreeSlot(hot bool) bool {
	return r.key.slots < r.key.maxSlots && (!hot || r.hot < ownSlots || r.table.shared.Load() < sharedSlots)
}

func (r *record) grantSlot(c *Call) {
	c.hasSlot = true
	c.member.slots++
	r.key.slots++
	if c.Hot {
		r.countHot(1)
	}
}

// countHot takes or gives back one of the key's own slots, or past those a shared one.
func (r *record) countHot(change int) {
	if max(r.hot, r.hot+change) > ownSlots {
		r.table.shared.Add(int64(change))
	}
	r.hot += change
}
