// Package onredis runs the adapter suite's outages on a real Redis.
package onredis

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/adaptertest"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// Backend is a store whose server is killed and restarted.
func Backend(t *testing.T) adaptertest.Backend {
	server := testredis.Start(t)
	return adaptertest.Backend{
		Store:   redisstore.New(server.Client(t), redisstore.Config{Timeout: 2 * time.Second}),
		Stop:    server.Kill,
		Restart: func() { require.NoError(t, server.Restart()) },
	}
}
