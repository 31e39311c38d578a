package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice/sluice/core"
)

const (
	hardestHit = 5
	timeBins   = 120
)

// report is the result. Its JSON form is public.
type report struct {
	Requests int           `json:"requests"`
	Clients  int           `json:"clients"`
	Skipped  int           `json:"skipped"`
	From     time.Time     `json:"from,omitzero"`
	To       time.Time     `json:"to,omitzero"`
	Limits   []limitReport `json:"limits"`
	Peaks    []peakReport  `json:"peaks,omitempty"`
	Warnings []string      `json:"warnings"`

	binWidth time.Duration
	bins     []int // requests
}

type limitReport struct {
	Limit          string         `json:"limit"`
	Refused        int            `json:"refused"`
	ClientsRefused int            `json:"clients_refused"`
	Delays         *delayReport   `json:"delays,omitempty"`
	HardestHit     []clientReport `json:"hardest_hit"`

	candidate   candidate
	refusedBins []int
}

type delayReport struct {
	Delayed int     `json:"delayed"`
	Mean    float64 `json:"mean_seconds"`
	Max     float64 `json:"max_seconds"`
}

type clientReport struct {
	Client   string `json:"client"`
	Requests int    `json:"requests"`
	Refused  int    `json:"refused"`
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

	candidate candidate // Limit99
}

func newReport(t *traffic, limits []candidate, stderr io.Writer) *report {
	r := &report{Requests: len(t.requests), Clients: len(t.clients), Skipped: t.skipped}
	if r.Requests > 0 {
		r.From, r.To = t.requests[0].time(), t.requests[r.Requests-1].time()
	}
	r.binWidth = (r.To.Sub(r.From)/timeBins + time.Second).Truncate(time.Second)
	r.bins = make([]int, r.To.Sub(r.From)/r.binWidth+1)
	sent := make([]int, r.Clients)
	for _, req := range t.requests {
		sent[req.client]++
		r.bins[r.bin(req)]++
	}

	var spans []time.Duration
	if len(limits) == 0 && r.Requests > 0 {
		spans = []time.Duration{time.Second, time.Minute, time.Hour}
	}
	bar := newBar(stderr, int64(max(len(limits)+len(spans), 1)), "replaying")
	r.Limits, r.Peaks = make([]limitReport, len(limits)), make([]peakReport, len(spans))
	var wg sync.WaitGroup
	turns := make(chan struct{}, 2) // each replay has a store of its own, so more would cost memory
	start := func(replay func()) {
		turns <- struct{}{}
		wg.Go(func() {
			replay()
			_ = bar.Add(1) // it only draws
			<-turns
		})
	}
	for i, c := range limits {
		start(func() { r.Limits[i] = r.try(t, c, sent) })
	}
	for i, span := range spans {
		start(func() { r.Peaks[i] = describe(t, span, []string{"second", "minute", "hour"}[i]) })
	}
	wg.Wait()
	r.Warnings = warnings(t, r, sent)
	return r
}

func (r *report) bin(req request) int64 {
	return (req.unixMicro() - r.From.UnixMicro()) / r.binWidth.Microseconds()
}

func (r *report) try(t *traffic, c candidate, sent []int) limitReport {
	l := limitReport{Limit: c.limit.String(), HardestHit: []clientReport{}, candidate: c, refusedBins: make([]int, len(r.bins))}
	refused := make([]int, r.Clients)
	var delays delayReport
	t.replay(c.enforced(), func(req request, d *core.Decision) {
		if !d.Allowed {
			refused[req.client]++
			l.refusedBins[r.bin(req)]++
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
			l.HardestHit = append(l.HardestHit, clientReport{t.clients[id], sent[id], n})
		}
	}
	slices.SortFunc(l.HardestHit, func(a, b clientReport) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Client, b.Client))
	})
	l.ClientsRefused = len(l.HardestHit)
	l.HardestHit = slices.Clone(l.HardestHit[:min(l.ClientsRefused, hardestHit)])
	return l
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}

// describe suggests sliding windows, which bound every span of their length.
func describe(t *traffic, span time.Duration, per string) peakReport {
	window := newCandidate(core.SlidingWindow(1, span))
	peaks, needs := t.peaks(span), t.needs(window)
	slices.Sort(peaks)
	slices.Sort(needs)
	// covering is the smallest value that at least that many in a thousand are within.
	covering := func(sorted []int64, permille int64) int64 { return sorted[(int64(len(sorted))*permille+999)/1000-1] }
	limit99 := window.withCapacity(covering(needs, 990))
	return peakReport{
		Per: per, Median: covering(peaks, 500), P99: covering(peaks, 990), P999: covering(peaks, 999), Max: covering(peaks, 1000),
		Limit99: limit99.String(), Limit999: window.withCapacity(covering(needs, 999)).String(), candidate: newCandidate(limit99),
	}
}

func (r *report) writeJSON(w io.Writer) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	var safe []byte // package json passes some of what a terminal would act on
	for _, c := range string(text) {
		if c == '\n' || strconv.IsPrint(c) {
			safe = utf8.AppendRune(safe, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(safe, '\n'))
	return err
}
