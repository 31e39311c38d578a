package topkeys

import "sync"

const (
	groupSize = 32
	minutes   = 5 // the present one, and four before it
)

// table follows many clients, in groups that each have a lock.
type table []group

// add counts a refusal of the client with that hash, which e names and dates.
func (t table) add(hash, keyHash uint64, e *Entry, minute int64) {
	t[hash%uint64(len(t))].add(hash, keyHash, e, minute)
}

func (t table) clients(minute int64) (clients []client) {
	for i := range t {
		clients = t[i].appendClients(clients, minute)
	}
	return clients
}

// group follows the most refused of the clients whose hashes lead to it, by the
// algorithm known as Space-Saving. A newcomer takes the place of the client with the
// lowest rank, and starts from that rank. So the crowd's ranks rise only as fast as
// its refusals divided by groupSize, and any client that is refused faster stays.
type group struct {
	mu      sync.Mutex
	minute  int64 // the one that counts[0] is for
	hashes  [groupSize]uint64
	ranks   [groupSize]int64 // a client's refusals, plus the rank that it started from
	clients [groupSize]client
}

type client struct {
	Entry
	keyHash uint64         // the same for a key and its members, even where Entry has cut the key short
	counts  [minutes]int64 // Refused by minute, the latest first
}

func (g *group) add(hash, keyHash uint64, e *Entry, minute int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.age(minute)
	i := g.placeFor(hash)
	c := &g.clients[i]
	if g.hashes[i] != hash || c.Refused == 0 {
		g.hashes[i], *c = hash, client{Entry: Entry{Limiter: keep(e.Limiter), Key: keep(e.Key), Member: keep(e.Member)}, keyHash: keyHash}
	}
	g.ranks[i]++
	c.counts[0]++
	c.Refused, c.Last = c.Refused+1, e.Last
}

// placeFor returns the client's own place, or else the one with the lowest rank.
func (g *group) placeFor(hash uint64) (lowest int) {
	for i, h := range g.hashes {
		if h == hash {
			return i
		}
		if g.ranks[i] < g.ranks[lowest] {
			lowest = i
		}
	}
	return lowest
}

// age forgets the minutes that have grown too old, and the clients that have no others.
func (g *group) age(minute int64) {
	passed := min(minute-g.minute, minutes)
	if passed <= 0 {
		return
	}
	g.minute = minute
	for i := range g.clients {
		c := &g.clients[i]
		for _, count := range c.counts[minutes-passed:] {
			c.Refused -= count
		}
		copy(c.counts[passed:], c.counts[:])
		clear(c.counts[:passed])
		if g.ranks[i] = c.Refused; c.Refused == 0 {
			*c = client{}
		}
	}
}

func (g *group) appendClients(clients []client, minute int64) []client {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.age(minute)
	for i := range g.clients {
		if c := &g.clients[i]; c.Refused > 0 {
			clients = append(clients, *c)
		}
	}
	return clients
}
