package testredis

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Start runs a server until the test ends.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	if _, err := Program(); err != nil {
		t.Skip(err)
	}
	s, err := Launch(t.TempDir(), config...)
	require.NoError(t, err)
	t.Cleanup(s.Kill)
	return s
}

// Client returns a client with default options, which is closed when the test ends.
func (s *Server) Client(t testing.TB) *redis.Client {
	return Closing(t, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

// Closing closes client when the test ends.
func Closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Await polls until done, since a real server's time cannot be controlled.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), 40*time.Second, "waiting until %s", what)
	}
}

// Cluster runs a cluster of three masters, and returns them and their addresses.
func Cluster(t testing.TB) (nodes []*Server, addrs []string) {
	t.Helper()
	for i := range 3 {
		bus, err := freePort()
		require.NoError(t, err)
		node := Start(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-require-full-coverage no")
		require.NoError(t, node.Client(t).ClusterAddSlotsRange(t.Context(), i*16384/3, (i+1)*16384/3-1).Err())
		host, port, _ := net.SplitHostPort(node.Addr)
		for _, other := range nodes {
			require.NoError(t, other.Client(t).Do(t.Context(), "cluster", "meet", host, port, bus).Err())
		}
		nodes, addrs = append(nodes, node), append(addrs, node.Addr)
	}
	for _, node := range nodes {
		client := node.Client(t)
		Await(t, "the cluster has formed", func() bool {
			info := strings.Fields(client.ClusterInfo(t.Context()).Val())
			return slices.Contains(info, "cluster_state:ok") && slices.Contains(info, "cluster_slots_ok:16384")
		})
	}
	return nodes, addrs
}

// Sentinel runs a master, its replica and a sentinel, and returns the master
// and a client that follows failovers.
func Sentinel(t testing.TB) (*Server, *redis.Client) {
	t.Helper()
	master := Start(t, "repl-diskless-sync-delay 0")
	hostPort := strings.Replace(master.Addr, ":", " ", 1)
	replica := Start(t, "replicaof "+hostPort).Client(t)
	Await(t, "the replica is in step", func() bool {
		return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	sentinel := Start(t, "sentinel monitor main "+hostPort+" 1",
		"sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 3000")
	watcher := sentinel.Client(t)
	Await(t, "the sentinel knows the replica", func() bool {
		return strings.Contains(watcher.Do(t.Context(), "sentinel", "replicas", "main").String(), "master-link-status:ok")
	})
	return master, Closing(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}}))
}
