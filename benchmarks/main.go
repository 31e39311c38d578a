// The benchmark runs Sluice and its peers interleaved in one process, checks
// that each admitted or refused what it should, and prints medians as Markdown.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"

	"github.com/klauspost/cpuid/v2"
	"github.com/redis/go-redis/v9/logging"
)

func main() {
	rounds := flag.Int("rounds", 9, "rounds to take the median of")
	run := flag.String("run", "", "run only the sections that match: allow, memory, scale, middleware, proxied, gate, overload, processor, sleeping, tickets, crowd, quotas, redis-near, redis-far, redis-flood, redis-busy, outage, members, keys, full, sweep")
	only := flag.String("only", "", "run only the contenders that match")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	serve := flag.Bool("serve", false, "only serve the net/http contenders, for a load generator")
	spin := flag.Int("spin", 0, "only make so many calls on one key, for a tool that counts instructions")
	proxy := flag.String("proxy", "", "only be a proxy for the server at this address; the benchmark starts these itself")
	lag := flag.Duration("lag", 0, "with -proxy: how much longer a round trip takes")
	replica := flag.String("replica", "", "only be a busy replica of the contender named by -only, on the server at this address; the benchmark starts these itself")
	busy := flag.String("busy", "", "only be the server that this JSON describes; the benchmark starts these itself")
	flag.Parse()
	if *busy != "" {
		serveBusy(*busy)
		return
	}
	if *replica != "" {
		serveReplica(*replica, *only)
		return
	}
	if *proxy != "" {
		serveProxy(*proxy, *lag)
		return
	}
	if *serve {
		listen()
	}
	if *rounds < 1 {
		log.Fatalf("-rounds is %d, but must be at least 1", *rounds)
	}
	if *profile != "" {
		file := must(os.Create(*profile))
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}

	logging.Disable() // The limiters of a section that is over still count their replicas, on a server that has gone.
	b := bench{rounds: *rounds, only: must(regexp.Compile(*only))}
	if *spin > 0 {
		b.spin(*spin)
		return
	}
	fmt.Printf("%s %s/%s, %d CPUs of %s (family %d), medians of %d rounds\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), cpuid.CPU.BrandName, cpuid.CPU.Family, b.rounds)
	for _, section := range []struct {
		name string
		run  func()
	}{
		{"allow", b.allow}, {"memory", b.memory}, {"scale", b.scale}, {"middleware", b.inShortRounds().middleware},
		{"proxied", b.inShortRounds().proxied}, {"gate", b.gate}, {"overload", b.overload}, {"processor", b.processor}, {"sleeping", b.sleeping},
		{"tickets", b.tickets}, {"crowd", b.crowd}, {"quotas", b.inShortRounds().quotas},
		{"redis-near", b.redisNear}, {"redis-far", b.redisFar}, {"redis-flood", b.redisFlood}, {"redis-busy", b.redisBusy},
		{"outage", b.outage}, {"members", b.members}, {"keys", b.flood}, {"full", b.full}, {"sweep", b.sweep},
	} {
		if must(regexp.MatchString(*run, section.name)) {
			section.run()
		}
	}
}

// check panics, so that deferred calls stop the Redis server.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
