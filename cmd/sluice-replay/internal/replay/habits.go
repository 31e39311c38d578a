package replay

import (
	"cmp"
	"hash/crc32"
	"hash/maphash"
	"maps"
	"slices"
)

const (
	maxTexts      = 1 << 15
	maxTextLength = 200
)

// texts remembers what the commoner hashes stand for. A log can have a different path in
// every line, so when it is full it forgets the rarer half.
type texts[H uint32 | uint64] struct {
	hash   func([]byte) H
	byHash map[H]*Count
}

// Count is a path or user agent, and how often it occurs.
type Count struct {
	Text     string `json:"text"`
	Requests int    `json:"requests"`
}

// newPaths has a hash so wide that no two paths share one. With 32 bits, some of a hundred
// thousand would, and pass for one that was asked for twice.
func newPaths() *texts[uint64] {
	seed := maphash.MakeSeed()
	return &texts[uint64]{func(text []byte) uint64 { return maphash.Bytes(seed, text) }, map[uint64]*Count{}}
}

// newAgents saves memory, since user agents are few. Its hash has no seed, so that two that
// do share one cannot change the report from run to run.
func newAgents() *texts[uint32] {
	table := crc32.MakeTable(crc32.Castagnoli)
	return &texts[uint32]{func(text []byte) uint32 { return crc32.Checksum(text, table) }, map[uint32]*Count{}}
}

// add returns the text's hash, which is 0 only for an empty one.
func (t *texts[H]) add(text []byte) (hash H) {
	if len(text) == 0 {
		return 0
	}
	hash = max(t.hash(text), 1)
	if known := t.byHash[hash]; known != nil {
		known.Requests++
		return hash
	}
	for rare, full := 1, len(t.byHash) >= maxTexts; full; rare, full = 2*rare, len(t.byHash) > maxTexts/2 {
		maps.DeleteFunc(t.byHash, func(_ H, c *Count) bool { return c.Requests <= rare })
	}
	t.byHash[hash] = &Count{string(text), 1}
	return hash
}

// Habits is what one client asked for, and with what, the commonest first.
type Habits struct{ Paths, Agents []Count }

// Habits returns those of the given clients.
func (t *Traffic) Habits(clients []uint32) map[uint32]Habits {
	type counts struct { // by hash
		paths  map[uint64]int
		agents map[uint32]int
	}
	byClient := map[uint32]counts{}
	for _, id := range clients {
		byClient[id] = counts{map[uint64]int{}, map[uint32]int{}}
	}
	for l := range t.eachLine {
		if c, wanted := byClient[l.Client]; wanted {
			c.paths[l.path]++
			c.agents[l.agent]++
		}
	}
	habits := map[uint32]Habits{}
	for id, c := range byClient {
		habits[id] = Habits{t.paths.ranked(c.paths), t.agents.ranked(c.agents)}
	}
	return habits
}

// ranked leaves a gap for a repeated text that has been forgotten, so that a rarer one
// does not pass for the commonest.
func (t *texts[H]) ranked(counts map[H]int) (list []Count) {
	for hash, n := range counts {
		if known := t.byHash[hash]; known != nil {
			list = append(list, Count{known.Text, n})
		} else if hash != 0 && n > 1 {
			list = append(list, Count{"(one that is too rare in the log to be kept)", n})
		}
	}
	slices.SortFunc(list, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Text, b.Text)) })
	return list
}
