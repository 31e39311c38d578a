package overload

import (
	"fmt"
	"slices"
	"time"
)

// Log is what became of every request of a run.
type Log struct {
	scenario Scenario
	requests []request
}

type request struct {
	sent, took    time.Duration
	light, useful bool // a useful request got 200 before its client gave up
}

// Figures sum up a span of time.
type Figures struct {
	useful       float64       // replies a second
	median       time.Duration // of those
	lightSuccess float64       // in percent
	lightP99     time.Duration
}

// Figures are those of the time that the scenario is about.
func (l Log) Figures() Figures { return l.between(l.scenario.from, l.scenario.to) }

func (l Log) between(from, to time.Duration) (f Figures) {
	within := func(at time.Duration) bool { return at >= from && at < to }
	var light int
	var times, lightTimes []time.Duration
	for _, r := range l.requests {
		if r.useful && within(r.sent+r.took) {
			times = append(times, r.took)
		}
		if r.light && within(r.sent) {
			if light++; r.useful {
				lightTimes = append(lightTimes, r.took)
			}
		}
	}
	if n := len(times); n > 0 {
		slices.Sort(times)
		f.useful, f.median = float64(n)/(to-from).Seconds(), times[n/2]
	}
	if n := len(lightTimes); n > 0 {
		slices.Sort(lightTimes)
		f.lightSuccess, f.lightP99 = 100*float64(n)/float64(light), lightTimes[n*99/100]
	}
	return f
}

func (f Figures) String() string {
	if f.useful == 0 {
		return "0"
	}
	return fmt.Sprintf("%.0f in %.0f ms; %.1f%% in %.0f ms", f.useful, f.median.Seconds()*1000, f.lightSuccess, f.lightP99.Seconds()*1000)
}

// Rates returns the useful replies a second, and the percentage of the light keys' requests that got one.
func (f Figures) Rates() (useful, light float64) { return f.useful, f.lightSuccess }
