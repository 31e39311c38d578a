// Package report works out what a replay has to say, and writes that as tables, JSON or a page.
package report

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/replay"
	"github.com/sluice/sluice/core"
)

const (
	hardestHit = 5
	pathsShown = 3
	timeBins   = 120
)

// Report is the result. Its JSON form is public.
type Report struct {
	Requests int           `json:"requests"`
	Clients  int           `json:"clients"`
	Skipped  int           `json:"skipped"`
	Ignored  int           `json:"ignored"`
	Excluded int           `json:"excluded"`
	From     time.Time     `json:"from,omitzero"`
	To       time.Time     `json:"to,omitzero"`
	Limits   []limitReport `json:"limits"`
	Peaks    []peakReport  `json:"peaks,omitempty"`
	Warnings []string      `json:"warnings"`
	Advice   []string      `json:"advice"`

	traffic  *replay.Traffic
	bulk     replay.Span // all but the strays; the charts show only these
	binWidth time.Duration
	bins     []int // requests
}

type limitReport struct {
	Limit          string         `json:"limit"`
	Refused        int            `json:"refused"`
	ClientsRefused int            `json:"clients_refused"`
	Delays         *delayReport   `json:"delays,omitempty"`
	HardestHit     []clientReport `json:"hardest_hit"`

	candidate     replay.Candidate
	refusedBins   []int
	refusedAssets map[string]int // by pattern
}

type delayReport struct {
	Delayed int     `json:"delayed"`
	Mean    float64 `json:"mean_seconds"`
	Max     float64 `json:"max_seconds"`
}

type clientReport struct {
	Client    string         `json:"client"`
	Requests  int            `json:"requests"`
	Refused   int            `json:"refused"`
	Paths     []replay.Count `json:"paths,omitempty"`
	UserAgent string         `json:"user_agent,omitempty"`

	id uint32
}

// peakReport is how clients' busiest spans of one length are spread.
type peakReport struct {
	Per      string `json:"per"`
	Median   int64  `json:"median"`
	P99      int64  `json:"p99"`
	P999     int64  `json:"p99_9"`
	Max      int64  `json:"max"`
	Limit99  string `json:"limit_for_99"`
	Limit999 string `json:"limit_for_99_9"`

	candidate replay.Candidate // Limit99
	abovePeak bool             // a suggestion is higher than the peak that it covers
}

// Reading is what there is to say of how the logs were read.
type Reading struct {
	Skipped, Ignored int
	Warnings         []string
	ByAddress        bool // clients are addresses, and not a field that the user named
}

// New replays the traffic under each limit or, without any, describes it. It tells
// progress how many of the replays are done.
func New(t *replay.Traffic, read Reading, limits []replay.Candidate, progress func(done, total int)) *Report {
	r := &Report{Requests: len(t.Requests), Clients: len(t.Clients), Skipped: read.Skipped, Ignored: read.Ignored, Excluded: t.Excluded, traffic: t}
	var spans []time.Duration
	if r.Requests > 0 {
		all, bulk := t.Spans()
		r.From, r.To, r.bulk = all.From, all.To, bulk
		r.makeBins()
		if len(limits) == 0 {
			spans = []time.Duration{time.Second, time.Minute, time.Hour}
		}
	}

	r.Limits, r.Peaks = make([]limitReport, len(limits)), make([]peakReport, len(spans))
	var wg sync.WaitGroup
	var done atomic.Int64
	turns := make(chan struct{}, 2) // each replay keeps figures for every client, so more would cost memory
	start := func(work func()) {
		turns <- struct{}{}
		wg.Go(func() {
			work()
			progress(int(done.Add(1)), len(limits)+len(spans))
			<-turns
		})
	}
	for i, c := range limits {
		start(func() { r.Limits[i] = r.try(c) })
	}
	for i, span := range spans {
		start(func() { r.Peaks[i] = describe(t, span, []string{"second", "minute", "hour"}[i]) })
	}
	wg.Wait()
	r.addHabits()
	r.Warnings, r.Advice = r.warnings(read), r.advice()
	return r
}

func (r *Report) makeBins() {
	span := r.bulk.To.Sub(r.bulk.From)
	r.binWidth = (span/timeBins + time.Second).Truncate(time.Second)
	r.bins = make([]int, span/r.binWidth+1)
	for _, req := range r.traffic.Requests {
		r.addToBin(r.bins, req)
	}
}

func (r *Report) addToBin(bins []int, req replay.Request) {
	if since := req.UnixMicro() - r.bulk.From.UnixMicro(); since >= 0 && since/r.binWidth.Microseconds() < int64(len(bins)) {
		bins[since/r.binWidth.Microseconds()]++
	}
}

func (r *Report) try(c replay.Candidate) limitReport {
	t := r.traffic
	l := limitReport{
		Limit: c.Limit.String(), HardestHit: []clientReport{}, candidate: c,
		refusedBins: make([]int, len(r.bins)), refusedAssets: map[string]int{},
	}
	refused := make([]int, r.Clients)
	var delays delayReport
	t.Replay(c.Enforced(), func(req replay.Request, d *core.Decision) {
		if !d.Allowed {
			refused[req.Client]++
			l.refusedAssets[req.Asset()]++
			r.addToBin(l.refusedBins, req)
		} else if d.Delay > 0 {
			delays.Delayed++
			delays.Mean += d.Delay.Seconds()
			delays.Max = max(delays.Max, d.Delay.Seconds())
		}
	})
	if c.Kind == core.KindLeaky {
		delays.Mean = seconds(delays.Mean / float64(max(delays.Delayed, 1))).Seconds()
		l.Delays = &delays
	}
	for id, n := range refused {
		if n > 0 {
			l.Refused += n
			l.HardestHit = append(l.HardestHit, clientReport{Client: t.Clients[id], Requests: t.Sent[id], Refused: n, id: uint32(id)})
		}
	}
	slices.SortFunc(l.HardestHit, func(a, b clientReport) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Client, b.Client))
	})
	l.ClientsRefused = len(l.HardestHit)
	l.HardestHit = slices.Clone(l.HardestHit[:min(l.ClientsRefused, hardestHit)])
	return l
}

// addHabits says what the clients that are hit hardest asked for, and with what.
func (r *Report) addHabits() {
	var ids []uint32
	for _, l := range r.Limits {
		for _, c := range l.HardestHit {
			ids = append(ids, c.id)
		}
	}
	habits := r.traffic.Habits(ids)
	for _, l := range r.Limits {
		for i := range l.HardestHit {
			c := &l.HardestHit[i]
			h := habits[c.id]
			if c.Paths = h.Paths[:min(len(h.Paths), pathsShown)]; len(h.Agents) > 0 {
				c.UserAgent = h.Agents[0].Text
			}
		}
	}
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}

// describe suggests sliding windows, which bound every span of their length.
func describe(t *replay.Traffic, span time.Duration, per string) peakReport {
	window := replay.NewCandidate(core.SlidingWindow(1, span))
	peaks, needs := t.Peaks(span), t.Needs(window)
	slices.Sort(peaks)
	slices.Sort(needs)
	// covering is the smallest value that at least that many in a thousand are within.
	covering := func(sorted []int64, permille int64) int64 { return sorted[(int64(len(sorted))*permille+999)/1000-1] }
	limit99 := window.WithCapacity(covering(needs, 990))
	return peakReport{
		Per: per, Median: covering(peaks, 500), P99: covering(peaks, 990), P999: covering(peaks, 999), Max: covering(peaks, 1000),
		Limit99: limit99.String(), Limit999: window.WithCapacity(covering(needs, 999)).String(), candidate: replay.NewCandidate(limit99),
		abovePeak: covering(needs, 990) > covering(peaks, 990) || covering(needs, 999) > covering(peaks, 999),
	}
}
