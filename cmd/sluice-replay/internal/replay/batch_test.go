package replay

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/accesslog"
	"github.com/sluice/sluice/keyfuncs"
)

func TestWhatWaitsIsBoundedInBytes(t *testing.T) {
	c, err := NewCollector(Filter{}, keyfuncs.IPConfig{})
	require.NoError(t, err)
	const requests = 3 * maxBatchBytes / maxKeyLength
	most := 0
	for i := range requests {
		key := strings.Repeat("abc"[i*3/requests:][:1], maxKeyLength)
		require.NoError(t, c.Add(&accesslog.Entry{Time: time.Unix(1, 0), Key: key, Target: "/" + key[:1]}))
		most = max(most, len(c.pending.text))
	}
	assert.Less(t, most, maxBatchBytes)

	// The batches take turns with two buffers, and none may see another's text.
	traffic := c.Traffic()
	assert.Equal(t, []int{requests / 3, requests / 3, requests / 3}, traffic.Sent)
	assert.Equal(t, strings.Repeat("a", maxKeyLength), traffic.Clients[0])
	assert.Equal(t, []Count{{"/a", requests / 3}}, traffic.Habits([]uint32{0})[0].Paths)
}
