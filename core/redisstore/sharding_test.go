package redisstore_test

import (
	"net"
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

const hourlyCounter = "1h:fixed:3600000000"

func TestShardedServerBehindOneAddress(t *testing.T) {
	t.Parallel()
	l := strict(open(testredis.Cluster(t, 1)[0].Client(t)), core.FixedWindow(10, time.Hour))
	var admitted atomic.Int64
	together(16, func(i int) {
		for range 100 {
			if d, err := l.Allow(t.Context(), strconv.Itoa(i)); assert.NoError(t, err) && d.Allowed {
				admitted.Add(1)
			}
		}
	})
	assert.EqualValues(t, 160, admitted.Load())
}

// keyOn returns a key whose counters node holds, and that is not the given one.
func keyOn(t *testing.T, client *redis.ClusterClient, node *testredis.Server, not string) string {
	for i := 0; ; i++ {
		owner, err := client.MasterForKey(t.Context(), counterKey(strconv.Itoa(i), hourlyCounter))
		require.NoError(t, err)
		if key := strconv.Itoa(i); owner.Options().Addr == node.Addr && key != not {
			return key
		}
	}
}

func TestClusterThatIsDownFromTheStartFailsWithTheCause(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	server.Kill()
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}, DialerRetries: 100}))
	assert.ErrorContains(t, fails(t, hourly(client, time.Second), "k"), "refused")
}

func TestMigratingSlotCostsNoDecisionOfOneLimit(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testredis.Cluster(t, 2)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	l := strict(redisstore.New(client, redisstore.Config{Timeout: longTimeout}), core.FixedWindow(3, time.Hour))
	key := keyOn(t, client, nodes[0], "")
	recovers(t, l, "warm")
	allow(t, l, key)
	require.NoError(t, l.Member("eve").Block(ctx, key, time.Hour))

	move := migrate(t, nodes, key)
	assert.True(t, allow(t, l.Member("eve"), key).Blocked)
	assert.EqualValues(t, 1, allow(t, l.Member("ada"), key).Remaining)

	move(counterKey(key, hourlyCounter))
	assert.True(t, allow(t, l, key).Allowed, "the counter has moved, but not yet the slot")
	assert.False(t, allow(t, l, key).Allowed)
}

func TestMigratingSlot(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testredis.Cluster(t, 2)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	limits := []core.Limit{core.FixedWindow(100, time.Hour), core.FixedWindow(100, time.Minute)}
	quick, waiting := strict(redisstore.New(client, redisstore.Config{Timeout: shortTimeout}), limits...), strict(open(client), limits...)
	moving := keyOn(t, client, nodes[0], "")
	staying := keyOn(t, client, nodes[0], moving)
	recovers(t, quick, staying)
	allow(t, waiting, moving)

	from, to, counter := nodes[0].Client(t), nodes[1].Client(t), counterKey(moving, hourlyCounter)
	fromID, toID, slot := from.ClusterMyID(ctx).Val(), to.ClusterMyID(ctx).Val(), from.ClusterKeySlot(ctx, counter).Val()
	require.NoError(t, from.Del(ctx, counterKey(moving, "1m:fixed:60000000")).Err()) // as if it had expired
	require.NoError(t, to.Do(ctx, "cluster", "setslot", slot, "importing", fromID).Err())
	require.NoError(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", toID).Err())

	for range 4 {
		assert.NotContains(t, fails(t, quick, moving).Error(), "not tried")
	}
	allow(t, quick, staying)

	decided := make(chan core.Decision)
	go func() { decided <- allowInGoroutine(t, waiting, moving) }()
	time.Sleep(50 * ms)
	host, port, _ := net.SplitHostPort(nodes[1].Addr)
	require.NoError(t, from.Migrate(ctx, host, port, counter, 0, longTimeout).Err())
	for _, node := range []*redis.Client{to, from} {
		require.NoError(t, node.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
	}
	assert.EqualValues(t, 98, (<-decided).Remaining, "the call outlasts the migration, and is counted once")
}

// migrate starts to move a key's slot from the first node to the second, and returns a function that moves one name.
func migrate(t *testing.T, nodes []*testredis.Server, key string) (move func(name string)) {
	ctx, from, to := t.Context(), nodes[0].Client(t), nodes[1].Client(t)
	slot := from.ClusterKeySlot(ctx, counterKey(key, hourlyCounter)).Val()
	require.NoError(t, to.Do(ctx, "cluster", "setslot", slot, "importing", from.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", to.ClusterMyID(ctx).Val()).Err())
	host, port, _ := net.SplitHostPort(nodes[1].Addr)
	return func(name string) { require.NoError(t, from.Migrate(ctx, host, port, name, 0, longTimeout).Err()) }
}

func TestMigratingSlotCostsNoDecisionOfAKeyThatIsNewOrHasMoved(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testredis.Cluster(t, 2)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	key, limits := keyOn(t, client, nodes[0], ""), []core.Limit{core.FixedWindow(5, time.Hour), core.SlidingWindow(9, 24*time.Hour)}
	limiter := func(name string, limits ...core.Limit) *core.Limiter {
		return core.MustNew(core.Config{Name: name, Limits: limits, Store: open(client), OnStoreError: core.FailClosed})
	}
	allow(t, limiter("api", limits[0]), key)
	move := migrate(t, nodes, key)

	var admitted atomic.Int64
	together(20, func(int) {
		if allowInGoroutine(t, limiter("new", limits...), key).Allowed {
			admitted.Add(1)
		}
	})
	assert.EqualValues(t, 5, admitted.Load())

	move(counterKey(key, hourlyCounter))
	assert.EqualValues(t, 3, allow(t, limiter("api", limits...), key).Remaining, "one counter has moved, and the other is new")

	bans := limiter("bans", core.FixedWindow(1, time.Hour).WithBan(time.Hour))
	assert.True(t, allow(t, bans, key).Allowed)
	assert.False(t, allow(t, bans, key).Allowed)
	assert.True(t, allow(t, limiter("bans", limits[1]), key).Blocked, "the ban holds under any limits")
	require.NoError(t, bans.Reset(ctx, key))
	assert.True(t, allow(t, bans, key).Allowed)
	require.NoError(t, bans.Member("eve").Block(ctx, key, time.Hour))
	assert.True(t, allow(t, bans.Member("eve"), key).Blocked)

	every := limiter("every", everyKind()...)
	usage, err := every.Usage(ctx, key)
	require.NoError(t, err)
	for _, u := range usage {
		assert.Zero(t, u.Used, "a placeholder counts as unused")
	}
	for _, name := range counterKeys(t, nodes[1].Client(t)) {
		ttl, err := client.PTTL(ctx, name).Result()
		require.NoError(t, err)
		assert.NotEqual(t, time.Duration(-1), ttl, "everything expires")
	}
}

// The ban of member "" is kept under the name of its key's block, which must then not pass for absent.
func TestMigratingSlotHidesNoMembersBan(t *testing.T) {
	t.Parallel()
	nodes := testredis.Cluster(t, 2)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	key, bans := keyOn(t, client, nodes[0], ""), strict(open(client), core.FixedWindow(1, time.Hour).PerMember().WithBan(time.Hour))
	require.True(t, allow(t, bans, key).Allowed)
	require.False(t, allow(t, bans, key).Allowed)

	migrate(t, nodes, key)(counterKey(key, "block"))
	assert.True(t, allow(t, strict(open(client), core.SlidingWindow(10, time.Hour)), key).Blocked)
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	config := []string{"cluster-node-timeout 1000", "repl-diskless-sync-delay 0", "cluster-replica-validity-factor 0"}
	nodes := testredis.Cluster(t, 3, config...)
	replica := testredis.AddReplica(t, nodes, nodes[0], config...)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: testredis.Addrs(nodes[1:]), ClusterStateReloadInterval: time.Hour, ReadTimeout: time.Second,
	}))
	l, key := hourly(client, time.Second), keyOn(t, client, nodes[0], "")
	other := keyOn(t, client, nodes[0], key)
	recovers(t, l, other)
	assert.EqualValues(t, 999, allow(t, l, key).Remaining)
	copied := replica.Client(t)
	testredis.Await(t, "the replica has both", func() bool { return len(counterKeys(t, copied)) == 2 })

	// A frozen master gives the client no error that would make it look for another.
	require.NoError(t, nodes[0].Freeze())
	_ = fails(t, l, other)
	recovers(t, l, other)
	assert.EqualValues(t, 998, allow(t, l, key).Remaining)
}
