package redisstore

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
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

// identity stands for a limiter's key. It is a hash under a secret seed, so that
// no key is held in the clear, and no client can choose keys that collide.
type identity uint64

// floods knows which keys are flooding, and what the server last said of them.
type floods struct {
	seed     maphash.Seed
	origin   time.Time
	impaired func() bool // some server is failing

	// forgotten says when units were last given back to a key, in time since origin.
	// What was asked before that is stale. Keys that share an element only cost
	// each other a question to the server.
	forgotten [4096]atomic.Int64

	mu    sync.RWMutex
	byKey map[identity]*flood
}

// flood is a key that the server has been refusing.
type flood struct {
	mu       sync.Mutex
	flooding bool
	calls    int // in this beat; until it is flooding, only the refused ones
	beatEnd  time.Time
	snapshot snapshot
}

func newFloods(impaired func() bool) *floods {
	return &floods{seed: maphash.MakeSeed(), origin: time.Now(), impaired: impaired, byKey: map[identity]*flood{}}
}

func (fs *floods) identify(step *core.Step) identity {
	return identity(maphash.Comparable(fs.seed, [2]uint64{maphash.String(fs.seed, step.Limiter), maphash.String(fs.seed, step.Key)}))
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
	return f.snapshot.recall(&req.step, req.now, req.patience.start.Sub(fs.origin), fs.forgottenAt(req.id))
}

// learn notes a reply, which arrived at the given time and left the counters so.
func (fs *floods) learn(c *call, counters []counter, at time.Time) {
	if c.verb == reset || slices.ContainsFunc(c.step.Charges, func(c core.Charge) bool { return c.Cost < 0 }) {
		fs.forget(c.id)
		return
	}
	suspect := c.verb == take && c.amongOthers && isRefusal(&c.step, c.result.Outcomes)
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
		f.snapshot.learn(c, counters, c.sent.Sub(fs.origin), at.Sub(fs.origin), fs.forgottenAt(c.id))
	}
}

func isRefusal(step *core.Step, outcomes []core.Outcome) bool {
	for i := range outcomes {
		if outcomes[i].Wait > 0 && !step.Charges[i].Shadow {
			return true
		}
	}
	return false
}

// forget makes all that was learnt of a key stale, and the replies under way too.
func (fs *floods) forget(id identity) {
	fs.forgotten[id%identity(len(fs.forgotten))].Store(int64(time.Since(fs.origin)))
}

func (fs *floods) forgottenAt(id identity) time.Duration {
	return time.Duration(fs.forgotten[id%identity(len(fs.forgotten))].Load())
}

// watch starts to count a key's refusals. It returns nil if there is no room.
func (fs *floods) watch(id identity) *flood {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byKey[id] == nil && len(fs.byKey) < maxFloods {
		fs.byKey[id] = new(flood)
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
		}
	})
}

// goesOn ends a beat, and starts another if the key is still flooding. A pause of
// this process is no sign that calls have died down. Nor is a key dropped in an
// outage, when only its snapshot can keep it refused.
func (fs *floods) goesOn(id identity, f *flood) bool {
	impaired := fs.impaired()
	f.mu.Lock()
	defer f.mu.Unlock()
	paused := time.Since(f.beatEnd) > beat/2
	if f.flooding = f.flooding && (f.calls >= floodCalls || paused || impaired); f.flooding {
		fs.startBeat(id, f)
	}
	return f.flooding
}
