package replay

import (
	"crypto/sha256"
	"fmt"
)

const (
	maxBatchLines = 1 << 14
	maxBatchBytes = 4 << 20

	maxKeyLength = 1 << 10
)

// batch holds requests whose texts have not been replaced by numbers yet. It copies the texts,
// since a part of a line would keep the whole line in memory.
type batch struct {
	lines []batchLine
	text  []byte
}

// batchLine has the bounds of its texts, which lie one after another in batch.text.
type batchLine struct {
	Request
	key, path, agent, end uint32
	isRelayed             bool // its client forwarded it for another
}

func (b *batch) add(r Request, isRelayed bool, key, path, agent string) {
	l := batchLine{Request: r, key: uint32(len(b.text)), isRelayed: isRelayed}
	l.path = b.put(shortKey(key))
	l.agent = b.put(path[:min(len(path), maxTextLength)])
	l.end = b.put(agent[:min(len(agent), maxTextLength)])
	b.lines = append(b.lines, l)
}

func (b *batch) put(text string) (end uint32) {
	b.text = append(b.text, text...)
	return uint32(len(b.text))
}

func (b *batch) isFull() bool { return len(b.lines) >= maxBatchLines || len(b.text) >= maxBatchBytes }

// emptied returns a batch that uses b's memory again.
func (b *batch) emptied() batch { return batch{b.lines[:0], b.text[:0]} }

// shortKey bounds what is kept for a client. The digest keeps apart keys that begin alike.
func shortKey(key string) string {
	if len(key) <= maxKeyLength {
		return key
	}
	return fmt.Sprintf("%.200s... (SHA-256 %x)", key, sha256.Sum256([]byte(key)))
}
