package redisstore_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/push"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// threeMasters is a cluster that is about to lose the master on which the replicas of "api" are counted.
type threeMasters struct {
	lost       *testredis.Server
	others     []*testredis.Server
	lostKeys   []string
	othersKeys []string
}

func startThreeMasters(t *testing.T, config ...string) *threeMasters {
	nodes, c := testredis.Cluster(t, 3, config...), &threeMasters{}
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	addrOf := func(key string) string {
		owner, err := client.MasterForKey(t.Context(), counterKey(key, hourlyCounter))
		require.NoError(t, err)
		return owner.Options().Addr
	}
	for _, node := range nodes {
		if node.Addr == addrOf("api") {
			c.lost = node
		} else {
			c.others = append(c.others, node)
		}
	}
	for i := range 60 {
		if key := strconv.Itoa(i); addrOf(key) == c.lost.Addr {
			c.lostKeys = append(c.lostKeys, key)
		} else {
			c.othersKeys = append(c.othersKeys, key)
		}
	}
	return c
}

// replica starts a service. Its client gives up on a dead server at once, but never on a frozen one.
func (c *threeMasters) replica(t *testing.T, opts redis.ClusterOptions) *service {
	if opts.Addrs == nil {
		opts.Addrs = append([]string{c.lost.Addr}, testredis.Addrs(c.others)...)
	}
	opts.DialerRetries, opts.MaxRedirects, opts.ReadTimeout = 1, 1, time.Hour
	client := testredis.Closing(t, redis.NewClusterClient(&opts))
	return newService(client, redisstore.Config{Timeout: longTimeout}, core.FailClosed, core.FixedWindow(1000, time.Hour))
}

// awaitMark waits until the other masters have marked the lost one as failed, or have ceased to.
func (c *threeMasters) awaitMark(t *testing.T, failed bool) {
	for _, node := range c.others {
		client := node.Client(t)
		testredis.Await(t, "the cluster knows of its master", func() bool {
			return strings.Contains(client.ClusterNodes(t.Context()).Val(), "master,fail ") == failed
		})
	}
}

// assertDecidesOthers asks for every key at once, and does not wait for the lost master's.
func (c *threeMasters) assertDecidesOthers(t *testing.T, s *service) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var lost sync.WaitGroup
	aside := strict(s.store, core.FixedWindow(1000, time.Hour)) // Its failures, in no known order, stay out of the service's log.
	for _, key := range c.lostKeys {
		lost.Go(func() {
			_, err := aside.Admit(ctx, key, 1, core.AdmitOptions{Logger: slog.New(slog.DiscardHandler)})
			assert.Error(t, err)
		})
	}
	var got tally
	together(len(c.othersKeys), func(i int) { got.add(s.admit(c.othersKeys[i], 1)) })
	cancel()
	lost.Wait()
	assert.EqualValues(t, len(c.othersKeys), got.admitted.Load(), "%v\n%v", &got, s.log)
}

func TestDeadMasterFailsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	c := startThreeMasters(t, "cluster-node-timeout 1000")
	setNodeTimeout := func(ms string) {
		for _, node := range c.others {
			require.NoError(t, node.Client(t).ConfigSet(t.Context(), "cluster-node-timeout", ms).Err())
		}
	}
	var replicas []*service
	start := func() *service {
		replicas = append(replicas, c.replica(t, redis.ClusterOptions{}))
		return replicas[len(replicas)-1]
	}
	check := func() {
		start() // Its first calls are for all the masters together.
		unlucky := start()
		for range 4 { // These open a breaker before any other call is made.
			_, err := unlucky.admit(c.lostKeys[0], 1)
			require.ErrorIs(t, err, core.ErrUnavailable)
		}
		for _, s := range replicas {
			c.assertDecidesOthers(t, s)
			for range 2 {
				_, err := s.admit(c.lostKeys[0], 1)
				require.ErrorIs(t, err, core.ErrUnavailable)
				c.assertDecidesOthers(t, s)
			}
			assert.Equal(t, 1, strings.Count(s.log.String(), "\n"), "one outage, which goes on:\n%v", s.log)
		}
	}

	setNodeTimeout("600000")
	start().warm(t)
	c.lost.Kill()
	check()

	setNodeTimeout("500")
	c.awaitMark(t, true)
	setNodeTimeout("600000") // On a busy machine, the others might suspect each other too.
	for _, node := range c.others {
		client := node.Client(t)
		testredis.Await(t, "the others serve", func() bool {
			info := client.ClusterInfo(t.Context()).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_pfail:0")
		})
	}
	check()

	setNodeTimeout("1000")
	require.NoError(t, c.lost.Restart())
	c.awaitMark(t, false)
	for _, s := range replicas {
		testredis.Await(t, "the outage is over", func() bool {
			_, err := s.admit(c.lostKeys[0], 1)
			return err == nil && strings.Count(s.log.String(), "\n") == 2
		})
	}
}

func TestFrozenMasterHoldsUpOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	c := startThreeMasters(t, "cluster-node-timeout 600000")
	opts := redis.ClusterOptions{Addrs: testredis.Addrs(c.others), PoolSize: 1} // One stuck batch would hold up its whole node.
	older := c.replica(t, opts).warm(t)
	slots, err := c.lost.Client(t).ClusterSlots(t.Context()).Result() //nolint:staticcheck // The client's option takes this type.
	require.NoError(t, err)
	require.NoError(t, c.lost.Freeze())
	newer := c.replica(t, opts)
	opts.ClusterSlots = func(context.Context) ([]redis.ClusterSlot, error) { // as Redis 8 lists them once the master is marked as failed
		return slices.DeleteFunc(slices.Clone(slots), func(s redis.ClusterSlot) bool { return s.Nodes[0].Addr == c.lost.Addr }), nil
	}
	replicas := []*service{older, newer, c.replica(t, opts)}
	for _, s := range replicas {
		c.assertDecidesOthers(t, s)
		c.assertDecidesOthers(t, s) // By now the lost master's batches are stuck.
	}

	require.NoError(t, c.lost.Thaw())
	for _, s := range replicas {
		assert.True(t, recovers(t, s.Limiter, c.lostKeys[0]).Allowed)
	}
}

// By itself the client would spend all its timeouts on one address before it asked the next for the slots.
func TestSilentSeedHoldsUpNoStart(t *testing.T) {
	t.Parallel()
	nodes := testredis.Cluster(t, 2)
	admin := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	elsewhere := map[string]string{nodes[0].Addr: keyOn(t, admin, nodes[1], ""), nodes[1].Addr: keyOn(t, admin, nodes[0], "")}
	frozen := testredis.Start(t)
	require.NoError(t, frozen.Freeze())
	for name, takesConnections := range map[string]bool{"gone": false, "frozen": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var silent atomic.Pointer[string] // whichever the client tries first
			l := hourly(testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{
				Addrs: testredis.Addrs(nodes), DialTimeout: time.Hour, ReadTimeout: time.Hour, ContextTimeoutEnabled: takesConnections,
				Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
					if silent.CompareAndSwap(nil, new(addr)); *silent.Load() == addr {
						if addr = frozen.Addr; !takesConnections {
							<-t.Context().Done()
							return nil, t.Context().Err()
						}
					}
					return new(net.Dialer).DialContext(ctx, network, addr)
				},
			})), timeout)
			testredis.Await(t, "the client dials", func() bool {
				_, _ = l.Usage(t.Context(), "first")
				return silent.Load() != nil
			})
			assert.True(t, recovers(t, l, elsewhere[*silent.Load()]).Allowed)
		})
	}
}

func TestStepThatMeetsClusterDownCanBeRepeated(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), testredis.Cluster(t, 1)[0]
	admin := node.Client(t)
	l := hourly(testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Addr}})), longTimeout)
	ticket, err := l.Reserve(ctx, "a", 1)
	require.NoError(t, err)
	slot := int(admin.ClusterKeySlot(ctx, counterKey("a", hourlyCounter)).Val())
	require.NoError(t, admin.ClusterDelSlots(ctx, slot).Err())
	require.ErrorContains(t, ticket.Settle(ctx, 10), "CLUSTERDOWN")

	require.NoError(t, admin.ClusterAddSlots(ctx, slot).Err())
	require.NoError(t, ticket.Settle(ctx, 10))
	assert.EqualValues(t, 989, allow(t, l, "a").Remaining, "the first Settle certainly did not run, so the second counts")
}

type pushCounter struct{ atomic.Int64 }

func (c *pushCounter) HandlePushNotification(context.Context, push.NotificationHandlerContext, []any) error {
	c.Add(1)
	return nil
}

// go-redis v9.20 takes a push for a reply, and gives each later command of the pipeline the one before its own.
func TestPushFromAClusterNodeGivesNoKeyAnothersReply(t *testing.T) {
	t.Parallel()
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: testredis.Addrs(testredis.Cluster(t, 1)), PoolSize: 1, // Calls must share batches.
		OnConnect: func(ctx context.Context, conn *redis.Conn) error {
			return conn.Do(ctx, "client", "tracking", "on").Err() // A push then follows each script that writes.
		},
	}))
	var pushes pushCounter
	client.OnNewNode(func(node *redis.Client) {
		assert.NoError(t, node.RegisterPushNotificationHandler("invalidate", &pushes, false))
	})
	l := hourly(client, longTimeout)
	together(50, func(i int) {
		for round, cost := int64(1), int64(i+1); round <= 5; round++ {
			d, err := l.AllowN(t.Context(), strconv.Itoa(i), cost)
			assert.NoError(t, err)
			assert.Equal(t, 1000-round*cost, d.Remaining)
		}
	})
	assert.Positive(t, pushes.Load())
}
