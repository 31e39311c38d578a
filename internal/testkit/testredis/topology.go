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

// Closing closes client when the test ends. A Ring only loses its shards: the count of replicas
// outlasts the test, and go-redis can panic if a Ring is closed just as a pipeline starts.
func Closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() {
		if ring, ok := redis.UniversalClient(client).(*redis.Ring); ok {
			ring.SetAddrs(nil)
			return
		}
		_ = client.Close() // the test may have closed it
	})
	return client
}

// Await polls until done, since a real server's time cannot be controlled.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), 40*time.Second, "waiting until %s", what)
	}
}

// Cluster runs a cluster of so many masters until the test ends.
func Cluster(t testing.TB, size int, config ...string) []*Server {
	t.Helper()
	if _, err := Program(); err != nil {
		t.Skip(err)
	}
	nodes, err := LaunchCluster(t.TempDir(), size, config...)
	for _, node := range nodes {
		t.Cleanup(node.Kill)
	}
	require.NoError(t, err)
	return nodes
}

// AddReplica gives a cluster's master a replica, and waits until every one of
// nodes would vote for it. The config must be the cluster's.
func AddReplica(t testing.TB, nodes []*Server, master *Server, config ...string) *Server {
	t.Helper()
	replica, bus, err := launchNode(t.TempDir(), config)
	require.NoError(t, err)
	t.Cleanup(replica.Kill)
	host, port, _ := net.SplitHostPort(replica.Addr)
	for _, node := range nodes {
		_, err = node.do("cluster", "meet", host, port, bus)
		require.NoError(t, err)
	}
	id, err := master.do("cluster", "myid")
	require.NoError(t, err)
	Await(t, "the replica knows its master", func() bool {
		_, err := replica.do("cluster", "replicate", id)
		return err == nil
	})
	Await(t, "the replica is in step, and known", func() bool {
		info, _ := replica.do("info", "replication")
		return strings.Contains(info, "master_link_status:up") && !slices.ContainsFunc(nodes, func(node *Server) bool {
			known, _ := node.do("cluster", "nodes")
			return !strings.Contains(known, "slave "+id)
		})
	})
	return replica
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
