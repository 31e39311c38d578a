package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// table is shown both in the terminal and on the page.
type table struct {
	Title string
	Head  []string
	Rows  [][]string
}

func (r *report) summary() string {
	s := fmt.Sprintf("%d requests from %d clients", r.Requests, r.Clients)
	if r.Requests > 0 {
		s += fmt.Sprintf(", %s to %s UTC", r.From.Format(time.DateTime), r.To.Format(time.DateTime))
	}
	if r.Skipped > 0 {
		s += fmt.Sprintf("; unreadable lines skipped: %d", r.Skipped)
	}
	return s
}

func (r *report) overview() (tables []table) {
	limits := table{Head: []string{"Limit", "Requests refused", "Clients refused"}}
	delays := table{Head: []string{"Limit", "Requests delayed", "Mean delay", "Longest"}}
	for _, l := range r.Limits {
		limits.Rows = append(limits.Rows, []string{l.Limit, share(l.Refused, r.Requests), share(l.ClientsRefused, r.Clients)})
		if d := l.Delays; d != nil {
			delays.Rows = append(delays.Rows, []string{l.Limit, share(d.Delayed, r.Requests), seconds(d.Mean).String(), seconds(d.Max).String()})
		}
	}
	peaks := table{Title: "Clients' peak requests", Head: []string{"In any", "Median", "99%", "99.9%", "Most"}}
	suggested := table{Title: "The smallest limits that leave clients untouched", Head: []string{"99% of them", "99.9% of them"}}
	for _, p := range r.Peaks {
		peaks.Rows = append(peaks.Rows, []string{p.Per, fmt.Sprint(p.Median), fmt.Sprint(p.P99), fmt.Sprint(p.P999), fmt.Sprint(p.Max)})
		suggested.Rows = append(suggested.Rows, []string{p.Limit99, p.Limit999})
	}
	for _, t := range []table{limits, delays, peaks, suggested} {
		if len(t.Rows) > 0 {
			tables = append(tables, t)
		}
	}
	return tables
}

func (l *limitReport) hardestHit() table {
	t := table{Title: "Hit hardest by " + l.Limit, Head: []string{"Client", "Requests", "Refused"}}
	for _, c := range l.HardestHit {
		t.Rows = append(t.Rows, []string{printable(fmt.Sprintf("%.80s", c.Client)), strconv.Itoa(c.Requests), share(c.Refused, c.Requests)})
	}
	return t
}

func (r *report) writeTables(out io.Writer) error {
	tables := r.overview()
	for _, l := range r.Limits {
		if l.Refused > 0 {
			tables = append(tables, l.hardestHit())
		}
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, r.summary())
	for _, t := range tables {
		fmt.Fprintln(w)
		if t.Title != "" {
			fmt.Fprintln(w, t.Title)
		}
		for _, row := range append([][]string{t.Head}, t.Rows...) {
			fmt.Fprintln(w, "  "+strings.Join(row, "\t"))
		}
	}
	return w.Flush()
}

func share(part, whole int) string { return fmt.Sprintf("%d (%s)", part, percent(part, whole)) }

func percent(part, whole int) string {
	p := 100 * float64(part) / float64(max(whole, 1))
	if p > 0 && p < 0.1 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", p)
}

// printable spells out what a terminal would act on, or could not show.
func printable(s string) string {
	var b strings.Builder
	for _, c := range s {
		if strconv.IsPrint(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}
