package main

import (
	"bytes"
	_ "embed" // for the template
	"fmt"
	"html/template"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed page.html
var pageTemplate string

type page struct {
	Summary  string
	Warnings []string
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
	Ticks       []tick
	Shapes      []shape
}

type tick struct {
	Percent float64
	Label   string
}

type shape struct{ Class, Legend, Path string }

// mayOverwrite guards a log that "--html access.log*" names by accident.
func mayOverwrite(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return true
	}
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".html" || extension == ".htm"
}

func writePage(name string, r *report, t *traffic) error {
	p := page{Summary: r.summary(), Tables: r.overview()}
	for _, warning := range r.Warnings {
		p.Warnings = append(p.Warnings, printable(warning))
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
	var html bytes.Buffer
	if err := template.Must(template.New("page").Parse(pageTemplate)).Execute(&html, p); err != nil {
		return err
	}
	return os.WriteFile(name, html.Bytes(), 0o666)
}

func (r *report) overTime(refused []int) chart {
	c := chart{Title: "Requests over time", Note: fmt.Sprintf("A bar is %v. Times are UTC.", r.binWidth), Top: slices.Max(r.bins)}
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
	c.Shapes = []shape{{"admitted", "", bars(r.bins)}}
	if refused != nil {
		c.Title = "Admitted and refused over time"
		c.Shapes = []shape{{"admitted", "admitted", bars(r.bins)}, {"refused", "refused", bars(refused)}}
	}
	span, layout := r.binWidth*time.Duration(len(r.bins)), "Jan 2 15:04"
	if span < time.Hour {
		layout = time.TimeOnly
	}
	for half := range time.Duration(3) {
		c.Ticks = append(c.Ticks, tick{50 * float64(half), r.From.Add(span / 2 * half).Format(layout)})
	}
	return c
}

// affected charts how many clients a limit like c would refuse, by its size.
func affected(t *traffic, c candidate) chart {
	needs := t.needs(c)
	slices.Sort(needs)
	above := func(size int64) int {
		within, _ := slices.BinarySearch(needs, size+1)
		return len(needs) - within
	}
	size := "the requests allowed in a window"
	if c.isBucket() {
		size = "the burst, at the same rate"
	}
	ch := chart{Title: "Clients affected against the limit", Note: "Across: " + size + ". Both scales are logarithmic.", Top: max(above(1), 1)}
	decades := math.Log10(float64(max(needs[len(needs)-1], c.Capacity, 9)) * 1.2)
	x := func(size int64) float64 { return 1000 * math.Log10(float64(size)) / decades }
	y := func(clients int) float64 { return 100 - 100*math.Log1p(float64(clients))/math.Log1p(float64(ch.Top)) }

	var path strings.Builder
	fmt.Fprintf(&path, "M0 %.1f", y(above(1)))
	for _, need := range slices.Compact(slices.Clone(needs)) {
		fmt.Fprintf(&path, "H%.1fV%.1f", x(need), y(above(need)))
	}
	ch.Shapes = []shape{
		{"curve", "clients refused at least once", path.String() + "H1000"},
		{"marker", fmt.Sprintf("this limit: %d", above(c.Capacity)), fmt.Sprintf("M%.1f 0V100", x(c.Capacity))},
	}
	for size := int64(1); x(size) <= 1000; size *= int64(math.Pow(10, math.Ceil(decades/4))) {
		ch.Ticks = append(ch.Ticks, tick{math.Round(x(size)) / 10, fmt.Sprint(size)})
	}
	return ch
}
