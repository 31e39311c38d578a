package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/testkit/testredis"
)

// redisBusy loads a replica that has one processor far beyond what it can serve, while Redis
// is healthy. Each round starts a new replica, so its connections open under that load too.
func (b bench) redisBusy() {
	const connections, length = 500, 3 * time.Second
	t := newTable("A busy replica, Redis on loopback")
	withRedis(func(server *testredis.Server) {
		var entries []entry
		for _, c := range b.choose(redisContenders(nil)) {
			entries = append(entries, entry{c.name, func() (figures []float64) {
				asChild([]string{"-replica", server.Addr, "-only", c.name}, func(url string) {
					client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
					defer client.CloseIdleConnections()
					figures = sustain(connections, length, func(i int64) bool {
						res, err := client.Get(url + strconv.FormatInt(i%10_000, 10))
						check(err)
						check(res.Body.Close())
						return res.StatusCode == http.StatusOK
					})
				})
				return figures
			}})
		}
		medians := b.medians(entries)
		for _, e := range entries {
			t.set(e.name, "Requests served a second", "%.0f", medians[e.name][0])
			t.set(e.name, "Without a decision, %", "%.2f", medians[e.name][1])
		}
	})
	t.print()
}

// serveReplica prints its URL, and serves until its input ends. Its handler computes for 0.5 ms.
func serveReplica(redisAddr, name string) {
	runtime.GOMAXPROCS(1)
	contenders := redisContenders(single(redisAddr, 0))
	l := contenders[slices.IndexFunc(contenders, func(c contender) bool { return c.name == name })].open(plenty)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("http://%s/\n", listener.Addr())
	go func() {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !l.allow(strings.TrimPrefix(r.URL.Path, "/")) { // No key reaches its limit, so the store has failed.
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			for start := time.Now(); time.Since(start) < 500*time.Microsecond; {
				continue
			}
		})))
	}()
	must(io.Copy(io.Discard, os.Stdin))
}

// sustain has callers repeat a call for so long. It returns how many calls a second
// succeeded, and what percentage did not.
func sustain(callers int, length time.Duration, call func(i int64) bool) []float64 {
	var made, failed atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for time.Since(start) < length {
				if !call(made.Add(1)) {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return []float64{float64(made.Load()-failed.Load()) / time.Since(start).Seconds(), 100 * float64(failed.Load()) / float64(made.Load())}
}
