package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testkit/testredis"
)

// withRedis runs f beside a server of its own.
func withRedis(f func(*testredis.Server)) {
	dir := must(os.MkdirTemp("", "sluice-bench"))
	defer os.RemoveAll(dir)
	server := must(testredis.Launch(dir))
	defer server.Kill()
	f(server)
}

// withCluster runs f beside a cluster of three masters.
func withCluster(f func(addrs []string)) {
	dir := must(os.MkdirTemp("", "sluice-bench"))
	defer os.RemoveAll(dir)
	nodes, err := testredis.LaunchCluster(dir, 3)
	for _, node := range nodes {
		defer node.Kill()
	}
	check(err)
	f(testredis.Addrs(nodes))
}

// atDistance runs f with an address at which server is so much further away. The
// proxy is a process of its own, so that it does not wait for the contenders' goroutines.
func atDistance(server *testredis.Server, lag time.Duration, f func(addr string)) {
	asChild([]string{"-proxy", server.Addr, "-lag", lag.String()}, f)
}

// asChild runs this program with other arguments, and calls f with the first line that it prints.
func asChild(args []string, f func(line string)) {
	cmd := exec.Command(must(os.Executable()), args...)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(cmd.Start())
	defer func() {
		check(stdin.Close())
		check(cmd.Wait())
	}()
	f(strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n'))))
}

// serveProxy prints its address, and serves until its input ends.
func serveProxy(addr string, lag time.Duration) {
	proxy := must(testredis.LaunchProxy(addr))
	proxy.Lag(lag)
	fmt.Println(proxy.Addr)
	must(io.Copy(io.Discard, os.Stdin))
}
