package replay

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

// With 32 bits, about ten pairs of these would share a hash.
func TestNoTwoPathsPassForOne(t *testing.T) {
	paths, hashes := newPaths(), make([]uint64, 300_000)
	for i := range hashes {
		hashes[i] = paths.hash(strconv.AppendInt([]byte("/items/"), int64(i), 10))
	}
	slices.Sort(hashes)
	assert.Zero(t, len(hashes)-len(slices.Compact(hashes)), "paths that share a hash")
}

func TestAUserAgentHasTheSameHashEachTime(t *testing.T) {
	first, second := newAgents(), newAgents()
	assert.Equal(t, first.add([]byte("curl")), second.add([]byte("curl")))
}
