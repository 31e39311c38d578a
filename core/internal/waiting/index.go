package waiting

import "hash/maphash"

// ID names a queue.
type ID struct {
	Key, Member string
	Limits      uint64 // a hash that tells the queues of one key and member apart
}

// owner is a key and member as hashes, since a framework may reuse their buffers.
type owner struct{ key, member uint64 }

// hashedID is an [ID] that can be kept.
type hashedID struct {
	owner
	limits uint64
}

// index finds a queue by its ID, or all the queues of an owner. Its zero value is
// empty, and its user holds a lock.
type index[Q any] struct {
	seed   maphash.Seed // secret, so that no client can choose keys that collide
	queues map[owner]map[uint64]*Q
}

func (x *index[Q]) hash(id ID) hashedID {
	if x.seed == (maphash.Seed{}) {
		x.seed = maphash.MakeSeed()
	}
	return hashedID{owner{maphash.String(x.seed, id.Key), maphash.String(x.seed, id.Member)}, id.Limits}
}

func (x *index[Q]) get(id hashedID) *Q { return x.queues[id.owner][id.limits] }

func (x *index[Q]) of(key, member string) map[uint64]*Q {
	return x.queues[x.hash(ID{Key: key, Member: member}).owner]
}

func (x *index[Q]) put(id hashedID, q *Q) {
	if x.queues == nil {
		x.queues = map[owner]map[uint64]*Q{}
	}
	if x.queues[id.owner] == nil {
		x.queues[id.owner] = map[uint64]*Q{}
	}
	x.queues[id.owner][id.limits] = q
}

// remove does nothing if q is not the queue under that ID.
func (x *index[Q]) remove(id hashedID, q *Q) {
	if x.get(id) != q {
		return
	}
	delete(x.queues[id.owner], id.limits)
	if len(x.queues[id.owner]) == 0 {
		delete(x.queues, id.owner)
	}
	if len(x.queues) == 0 {
		x.queues = nil // An emptied map would keep the memory of its largest size.
	}
}
