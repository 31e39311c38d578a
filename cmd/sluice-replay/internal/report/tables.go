package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// table is shown both in the terminal and on the page.
type table struct {
	Title string
	Head  []string
	Rows  []row
}

type row struct {
	Cells []string
	Notes []string // lines that go beneath them
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, row{Cells: cells}) }

func (r *Report) summary() string {
	s := fmt.Sprintf("%d requests from %d clients", r.Requests, r.Clients)
	if r.Requests > 0 {
		s += fmt.Sprintf(", %s to %s UTC", r.From.Format(time.DateTime), r.To.Format(time.DateTime))
	}
	if r.Skipped > 0 {
		s += fmt.Sprintf("; unreadable lines skipped: %d", r.Skipped)
	}
	if r.Ignored > 0 {
		s += fmt.Sprintf("; lines of other output: %d", r.Ignored)
	}
	if r.Excluded > 0 {
		s += fmt.Sprintf("; requests excluded: %d", r.Excluded)
	}
	return s
}

func (r *Report) overview() (tables []table) {
	limits := table{Head: []string{"Limit", "Requests refused", "Clients refused"}}
	delays := table{Head: []string{"Limit", "Requests delayed", "Mean delay", "Longest"}}
	for _, l := range r.Limits {
		limits.add(l.Limit, share(l.Refused, r.Requests), share(l.ClientsRefused, r.Clients))
		if d := l.Delays; d != nil {
			delays.add(l.Limit, share(d.Delayed, r.Requests), seconds(d.Mean).String(), seconds(d.Max).String())
		}
	}
	peaks := table{Title: "Clients' peak requests", Head: []string{"In any", "Median", "99%", "99.9%", "Most"}}
	suggested := table{Title: "The smallest limits that leave clients untouched", Head: []string{"99% of them", "99.9% of them"}}
	for _, p := range r.Peaks {
		peaks.add(p.Per, fmt.Sprint(p.Median), fmt.Sprint(p.P99), fmt.Sprint(p.P999), fmt.Sprint(p.Max))
		suggested.add(p.Limit99, p.Limit999)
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
		t.add(Printable(fmt.Sprintf("%.80s", c.Client)), strconv.Itoa(c.Requests), share(c.Refused, c.Requests))
		notes := &t.Rows[len(t.Rows)-1].Notes
		for _, p := range c.Paths {
			*notes = append(*notes, Printable(fmt.Sprintf("%d for %.100s", p.Requests, p.Text)))
		}
		if c.UserAgent != "" {
			*notes = append(*notes, Printable(fmt.Sprintf("mostly as %.130s", c.UserAgent)))
		}
	}
	return t
}

// WriteTables writes the report for a terminal.
func (r *Report) WriteTables(out io.Writer) error {
	tables := r.overview()
	for _, l := range r.Limits {
		if l.Refused > 0 {
			tables = append(tables, l.hardestHit())
		}
	}
	paragraphs := []string{r.summary() + "\n"}
	for _, t := range tables {
		paragraphs = append(paragraphs, t.text())
	}
	for _, advice := range r.Advice {
		paragraphs = append(paragraphs, advice+"\n")
	}
	_, err := io.WriteString(out, strings.Join(paragraphs, "\n"))
	return err
}

// text lines up the columns first, since a note between two rows would break them.
func (t *table) text() string {
	var aligned, text strings.Builder
	rows := append([]row{{Cells: t.Head}}, t.Rows...)
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, r := range rows {
		fmt.Fprintln(w, "  "+strings.Join(r.Cells, "\t"))
	}
	_ = w.Flush() // a Builder cannot fail
	if t.Title != "" {
		fmt.Fprintln(&text, t.Title)
	}
	for i, line := range slices.Collect(strings.Lines(aligned.String())) {
		text.WriteString(line)
		for _, note := range rows[i].Notes {
			fmt.Fprintln(&text, "      "+note)
		}
	}
	return text.String()
}

func share(part, whole int) string { return fmt.Sprintf("%d (%s)", part, percent(part, whole)) }

func percent(part, whole int) string {
	p := 100 * float64(part) / float64(max(whole, 1))
	if p > 0 && p < 0.1 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", p)
}

// Printable spells out what a terminal would act on, or could not show.
func Printable(s string) string {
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
