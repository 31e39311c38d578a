package report

import (
	_ "embed" // for the template
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/replay"
)

//go:embed page.html
var pageTemplate string

type page struct {
	Summary  string
	Warnings []string
	Advice   []string
	Tables   []table
	Sections []section
}

type section struct {
	Title  string
	Charts []chart
	Table  table
}

// chart is drawn in a box of 1000 by 100 that stretches; its labels are HTML,
// so that they stay legible on a phone.
type chart struct {
	Title, Note string
	Top         int
	Unit        string // of Top
	Ticks       []tick
	Shapes      []shape
}

type tick struct {
	Percent float64
	Label   string
}

type shape struct{ Class, Legend, Path string }

// WritePage writes the report as one HTML page, with charts.
func (r *Report) WritePage(w io.Writer) error {
	t, p := r.traffic, page{Summary: r.summary(), Advice: r.Advice, Tables: r.overview()}
	for _, warning := range r.Warnings {
		p.Warnings = append(p.Warnings, Printable(warning))
	}
	if len(r.Peaks) > 0 {
		p.Sections = append(p.Sections, section{Title: "Traffic", Charts: []chart{r.overTime(nil)}})
	}
	for _, peak := range r.Peaks {
		p.Sections = append(p.Sections, section{Title: peak.Limit99, Charts: []chart{affected(t, peak.candidate)}})
	}
	for _, l := range r.Limits {
		if r.Requests > 0 {
			p.Sections = append(p.Sections, section{l.Limit, []chart{r.overTime(l.refusedBins), affected(t, l.candidate)}, l.hardestHit()})
		}
	}
	return template.Must(template.New("page").Parse(pageTemplate)).Execute(w, p)
}

func (r *Report) overTime(refused []int) chart {
	c := chart{Title: "Requests over time", Note: "Across: the time, in UTC.", Top: slices.Max(r.bins), Unit: fmt.Sprintf("requests in %v, which is one bar", r.binWidth)}
	bars := func(counts []int) string {
		var path strings.Builder
		width := 1000 / float64(len(counts))
		for i, n := range counts {
			if n > 0 { // however few, they show
				fmt.Fprintf(&path, "M%.1f 100v-%.1fh%.1fV100z", float64(i)*width, max(100*float64(n)/float64(c.Top), 1), width*0.85)
			}
		}
		return path.String()
	}
	c.Shapes = []shape{{"admitted", "requests of all clients", bars(r.bins)}}
	if refused != nil {
		c.Title = "Admitted and refused over time"
		c.Shapes = []shape{{"admitted", "requests admitted", bars(r.bins)}, {"refused", "requests refused", bars(refused)}}
	}
	span, layout := r.binWidth*time.Duration(len(r.bins)), "Jan 2 15:04"
	if span < time.Hour {
		layout = time.TimeOnly
	}
	for half := range time.Duration(3) {
		c.Ticks = append(c.Ticks, tick{50 * float64(half), r.bulk.From.Add(span / 2 * half).Format(layout)})
	}
	return c
}

// affected charts how many clients a limit like c would refuse, by its size.
func affected(t *replay.Traffic, c replay.Candidate) chart {
	needs := t.Needs(c)
	slices.Sort(needs)
	above := func(size int64) int {
		within, _ := slices.BinarySearch(needs, size+1)
		return len(needs) - within
	}
	size := "the requests allowed in a window"
	if c.IsBucket() {
		size = "the burst, at the same rate"
	}
	ch := chart{Title: "Clients affected against the limit", Note: "Across: " + size + ". Both scales are logarithmic.", Top: max(above(1), 1), Unit: "clients"}
	decades := math.Log10(float64(max(needs[len(needs)-1], c.Capacity, 9)) * 1.2)
	x := func(size int64) float64 { return 1000 * math.Log10(float64(size)) / decades }
	y := func(clients int) float64 { return 100 - 100*math.Log1p(float64(clients))/math.Log1p(float64(ch.Top)) }

	var path strings.Builder
	fmt.Fprintf(&path, "M0 %.1f", y(above(1)))
	for _, need := range slices.Compact(slices.Clone(needs)) {
		fmt.Fprintf(&path, "H%.1fV%.1f", x(need), y(above(need)))
	}
	ch.Shapes = []shape{
		{"curve", "clients that a limit of that size refuses at least once", path.String() + "H1000"},
		{"marker", fmt.Sprintf("this limit, of size %d; clients that it refuses: %d", c.Capacity, above(c.Capacity)), fmt.Sprintf("M%.1f 0V100", x(c.Capacity))},
	}
	for size := int64(1); x(size) <= 1000; size *= int64(math.Pow(10, math.Ceil(decades/4))) {
		ch.Ticks = append(ch.Ticks, tick{math.Round(x(size)) / 10, fmt.Sprint(size)})
	}
	return ch
}
