package redisstore

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	// A key starts flooding when the server refuses floodCalls of its calls within
	// one beat, and stops after a beat with fewer calls than that. The server is
	// asked about it again once a beat.
	floodCalls = 10
	beat       = 100 * time.Millisecond

	maxFloods = 16_384 // keys that are flooding, or were refused in the last beat
)

// identity stands for one member of a limiter's key; without members, that is member "".
// Floods and gates go by it, so that one member's calls never hold up another's.
//
// Its parts are hashes under a secret seed, so that nothing is held in the clear, and
// no client can choose keys that collide.
type identity struct{ key, member uint64 }

// refunds is the id of the stamp for refunds to the counters that all members share.
func (id identity) refunds() uint64 { return ^id.key }

// blocks is the id of the stamp for blocks that begin on the key or one of its members.
func (id identity) blocks() uint64 { return id.key + 1 }

// floods knows which keys are flooding, and what the server last said of them.
type floods struct {
	seed   maphash.Seed
	origin time.Time
	stamps stamps

	mu    sync.RWMutex
	byKey map[identity]*flood
}

// flood is a key that the server has been refusing.
type flood struct {
	key, member, refunds, blocks *stamp

	mu       sync.Mutex
	flooding bool
	calls    int // in this beat; until it is flooding, only the refused ones
	beatEnd  time.Time
	lane     *lane // which carried its last call
	snapshot snapshot
}

func (f *flood) staleness() staleness {
	return staleness{key: f.key.time(), member: f.member.time(), refunds: f.refunds.time(), blocks: f.blocks.time()}
}

func newFloods() *floods {
	return &floods{
		seed: maphash.MakeSeed(), origin: time.Now(),
		stamps: stamps{watched: map[uint64]*stamp{}}, byKey: map[identity]*flood{},
	}
}

func (fs *floods) identify(step *core.Step) identity {
	key := fs.hash(maphash.String(fs.seed, step.Limiter), step.Key)
	return identity{key, fs.hash(key, step.Member)}
}

func (fs *floods) hash(within uint64, name string) uint64 {
	return maphash.Comparable(fs.seed, [2]uint64{within, maphash.String(fs.seed, name)})
}

func (fs *floods) find(id identity) *flood {
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	return fs.byKey[id]
}

// recall returns what is known of a request.
func (fs *floods) recall(req *request) recollection {
	f := fs.find(req.id)
	if f == nil {
		return unknown()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.flooding {
		return unknown()
	}
	f.calls++
	return f.snapshot.recall(&req.step, req.now, req.patience.start.Sub(fs.origin), f.staleness())
}

// learn notes a reply, which arrived at the given time and left the state so.
func (fs *floods) learn(c *call, after *state, at time.Time) {
	switch {
	case c.step.Block > 0, c.bannedKey:
		fs.stamps.touch(c.id.blocks(), time.Since(fs.origin))
	case slices.ContainsFunc(c.step.Charges, func(c core.Charge) bool { return c.Cost < 0 }):
		fs.stamps.touch(c.id.member, time.Since(fs.origin))
		fs.stamps.touch(c.id.refunds(), time.Since(fs.origin))
		return
	}
	suspect := c.amongOthers && c.wasRefused()
	f := fs.find(c.id)
	if f == nil && suspect {
		f = fs.watch(c.id)
	}
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if suspect && !f.flooding {
		f.calls++
		f.flooding = f.calls >= floodCalls
	}
	if f.flooding {
		f.lane = c.lane
		f.snapshot.learn(c, after, c.sent.Sub(fs.origin), at.Sub(fs.origin), f.staleness())
	}
}

// forget is for a Reset. It makes stale what was learnt of a member, and the replies under
// way too. Without a named member, that goes for the key's own counters and block as well.
func (fs *floods) forget(id identity, named bool) {
	fs.stamps.touch(id.member, time.Since(fs.origin))
	if !named {
		fs.stamps.touch(id.key, time.Since(fs.origin))
	}
}

// watch starts to count a key's refusals. It returns nil if there is no room.
func (fs *floods) watch(id identity) *flood {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byKey[id] == nil && len(fs.byKey) < maxFloods {
		fs.byKey[id] = &flood{
			key: fs.stamps.watch(id.key), member: fs.stamps.watch(id.member),
			refunds: fs.stamps.watch(id.refunds()), blocks: fs.stamps.watch(id.blocks()),
		}
		fs.startBeat(id, fs.byKey[id])
	}
	return fs.byKey[id]
}

func (fs *floods) startBeat(id identity, f *flood) {
	f.calls, f.beatEnd = 0, time.Now().Add(beat)
	time.AfterFunc(beat, func() {
		if !fs.goesOn(id, f) {
			fs.mu.Lock()
			defer fs.mu.Unlock()
			delete(fs.byKey, id)
			fs.stamps.release(f.key, f.member, f.refunds, f.blocks)
		}
	})
}

// goesOn ends a beat, and starts another if the key is still flooding. A pause of
// this process is no sign that calls have died down. Nor is a key dropped while its
// server fails, when only its snapshot can keep it refused.
func (fs *floods) goesOn(id identity, f *flood) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	paused := time.Since(f.beatEnd) > beat/2
	if f.flooding = f.flooding && (f.calls >= floodCalls || paused || f.lane.failing()); f.flooding {
		fs.startBeat(id, f)
	}
	return f.flooding
}
