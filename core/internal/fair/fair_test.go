package fair

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The rules are tested through core.Gate. This checks what cannot be seen from there.
func TestKeyIsForgottenHoweverItsRequestsEnd(t *testing.T) {
	q := New[string](1, 2)
	require.True(t, q.Start(1))
	q.Wait(2, "is shed")
	q.Wait(3, "gives up")
	shed, _ := q.Wait(4, "is served")
	require.Equal(t, "is shed", shed)
	require.True(t, q.Leave(3, "gives up"))
	q.End(1)
	key, request, _ := q.Next()
	require.Equal(t, "is served", request)
	require.True(t, q.Start(key))
	q.End(key)

	assert.Empty(t, q.running)
	assert.Empty(t, q.queues)
	assert.Empty(t, q.toServe.queues)
	assert.Empty(t, q.toShed.queues)
}
