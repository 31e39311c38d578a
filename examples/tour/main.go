// The tour sends the same real requests through each algorithm in each
// framework, on loopback, and draws what passed, waited and was refused. Then come
// a backend that slows down and recovers, behind a rate limit and behind a gate, and an outage of Redis.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	units  = 5
	period = 2 * time.Second
)

type algorithm struct {
	name, moral string
	limit       core.Limit
}

func algorithms() []algorithm {
	return []algorithm{
		{"Fixed window", "a new window opens at 2 s, so both bursts get in", core.FixedWindow(units, period)},
		{"Sliding window", "never more than 5 in any 2 s", core.SlidingWindow(units, period)},
		{"Token bucket", "a burst at once, then what has refilled", core.TokenBucket(units, period)},
		{"Leaky bucket", "the same requests, at an even pace", core.LeakyBucket(units, period).WithBurst(units)},
	}
}

func main() {
	if err := tour(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func tour(out io.Writer) error {
	fmt.Fprintf(out, "The same requests to 16 servers, each limited to %d in %v. A column is %v.\n\n", units, period, column)
	algorithms, frameworks := algorithms(), frameworks()
	runs := make([]run, len(algorithms)*len(frameworks))
	var wg sync.WaitGroup
	for i := range runs {
		wg.Go(func() { runs[i] = drive(frameworks[i%len(frameworks)], algorithms[i/len(frameworks)].limit) })
	}
	wg.Wait()

	drawHeading(out)
	for i, r := range runs {
		if r.err != nil {
			return fmt.Errorf("%s: %w", r.framework, r.err)
		}
		if a := algorithms[i/len(frameworks)]; i%len(frameworks) == 0 {
			fmt.Fprintf(out, "\n%s: %s\n", a.name, a.moral)
		}
		drawRun(out, r)
	}
	overloadScene(out)
	return outageScene(out)
}
