package testredis

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// LaunchCluster starts a cluster of so many masters, with their files under dir.
// The caller kills the nodes that it returns, even with an error.
func LaunchCluster(dir string, size int, config ...string) (nodes []*Server, err error) {
	for i := range size {
		node, bus, err := launchNode(dir, config)
		if err != nil {
			return nodes, err
		}
		host, port, _ := net.SplitHostPort(node.Addr)
		_, err = node.do("cluster", "addslotsrange", i*16384/size, (i+1)*16384/size-1)
		for _, other := range nodes {
			_, meetErr := other.do("cluster", "meet", host, port, bus)
			err = errors.Join(err, meetErr)
		}
		if nodes = append(nodes, node); err != nil {
			return nodes, err
		}
	}
	for start := time.Now(); slices.ContainsFunc(nodes, (*Server).lacksSlots); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 40*time.Second {
			return nodes, errors.New("the cluster did not form")
		}
	}
	return nodes, nil
}

// launchNode starts a cluster node that knows no other, and returns its bus port too.
func launchNode(dir string, config []string) (node *Server, bus string, err error) {
	if dir, err = os.MkdirTemp(dir, "node"); err != nil {
		return nil, "", err
	}
	if bus, err = FreePort(); err != nil {
		return nil, "", err
	}
	node, err = Launch(dir, append([]string{"cluster-enabled yes", "cluster-port " + bus, "cluster-require-full-coverage no"}, config...)...)
	return node, bus, err
}

// Addrs returns the servers' addresses.
func Addrs(servers []*Server) (addrs []string) {
	for _, s := range servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

func (s *Server) lacksSlots() bool {
	info, _ := s.do("cluster", "info")
	fields := strings.Fields(info)
	return !slices.Contains(fields, "cluster_state:ok") || !slices.Contains(fields, "cluster_slots_ok:16384")
}

// do runs a command whose reply is text.
func (s *Server) do(args ...any) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	return client.Do(context.Background(), args...).Text()
}
