package replay

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
)

const (
	maxTexts      = 1 << 15
	maxTextLength = 200
)

// texts remembers what the commoner hashes stand for. A log can have a different path in
// every line, so when it is full it forgets the rarer half.
type texts struct {
	seed   maphash.Seed
	byHash map[uint32]*Count
}

// Count is a path or user agent, and how often it occurs.
type Count struct {
	Text     string `json:"text"`
	Requests int    `json:"requests"`
}

func newTexts() *texts { return &texts{maphash.MakeSeed(), map[uint32]*Count{}} }

func (t *texts) add(text string) (hash uint32) {
	if text == "" {
		return 0
	}
	text = text[:min(len(text), maxTextLength)]
	hash = uint32(maphash.String(t.seed, text))
	if known := t.byHash[hash]; known != nil {
		known.Requests++
		return hash
	}
	for rare, full := 1, len(t.byHash) >= maxTexts; full; rare, full = 2*rare, len(t.byHash) > maxTexts/2 {
		maps.DeleteFunc(t.byHash, func(_ uint32, c *Count) bool { return c.Requests <= rare })
	}
	t.byHash[hash] = &Count{strings.Clone(text), 1}
	return hash
}

// Habits is what one client asked for, and with what, the commonest first.
type Habits struct{ Paths, Agents []Count }

// Habits returns those of the given clients.
func (t *Traffic) Habits(clients []uint32) map[uint32]Habits {
	type counts struct{ paths, agents map[uint32]int } // by hash
	byClient := map[uint32]counts{}
	for _, id := range clients {
		byClient[id] = counts{map[uint32]int{}, map[uint32]int{}}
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
func (t *texts) ranked(counts map[uint32]int) (list []Count) {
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
