package redisstore_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestFourReplicasOnAClusterAdmitExactlyBothLimits(t *testing.T) {
	t.Parallel()
	addrs := testredis.Addrs(testredis.Cluster(t, 3))
	var replicas []*core.Limiter
	for range 4 {
		client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
		replicas = append(replicas, strict(open(client), core.FixedWindow(50, time.Hour), core.SlidingWindow(10, time.Hour).PerMember()))
	}
	for org, members := range []int{2, 4, 5, 6, 8, 16} {
		admitted := make([]atomic.Int64, members)
		together(64, func(caller int) {
			for i := range 5 {
				member := (caller/4 + i) % members
				d, err := replicas[caller%4].Member(strconv.Itoa(member)).Allow(t.Context(), strconv.Itoa(org))
				if assert.NoError(t, err) && d.Allowed {
					admitted[member].Add(1)
				}
			}
		})
		total := 0
		for i := range admitted {
			assert.LessOrEqual(t, admitted[i].Load(), int64(10))
			total += int(admitted[i].Load())
		}
		assert.Equal(t, min(50, 10*members), total)
	}
}

func TestBlocksHoldUnderFailLocalWhileRedisIsFull(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	s := newService(server.Client(t), redisstore.Config{Timeout: longTimeout}, core.FailLocal, core.FixedWindow(10, time.Hour)).warm(t)
	admin, ctx := server.Client(t), t.Context()
	require.NoError(t, strict(open(admin), core.FixedWindow(10, time.Hour)).Block(ctx, "blocked there", time.Hour))
	require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())

	require.ErrorIs(t, s.Block(ctx, "blocked here", time.Hour), core.ErrUnavailable)
	_, err := s.Usage(ctx, "blocked here")
	require.NoError(t, err)
	assert.True(t, allow(t, s.Limiter, "blocked there").Blocked)
	server.Kill()
	assert.True(t, allow(t, s.Limiter, "blocked here").Blocked, "peeking at a key must not lift its block")
	assert.True(t, allow(t, s.Limiter, "blocked there").Blocked)
}

func TestHangingUpIsNoWayPastABlockUnderShadowLimits(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	l := strict(open(server.Client(t)), core.FixedWindow(10, time.Hour).Shadow())
	require.NoError(t, l.Block(t.Context(), "a", time.Hour))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testredis.Await(t, "a caller that has left is refused", func() bool {
		d, err := l.Allow(ctx, "a")
		return err == nil && d.Blocked
	})

	require.NoError(t, server.Freeze())
	d, err := l.Allow(ctx, "b")
	require.NoError(t, err)
	assert.Equal(t, core.Decision{Allowed: true}, d, "it must not wait for the store's timeout, which would make it Degraded")
	require.NoError(t, server.Thaw())
}
