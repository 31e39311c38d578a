package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	column  = 200 * time.Millisecond
	columns = 20
)

func axis(column time.Duration) string {
	return fmt.Sprintf("%12s%-10v%-10v%-10v%-10v", "", 0*column, 5*column, 10*column, 15*column)
}

func drawHeading(out io.Writer) {
	fmt.Fprintf(out, "%s passed  waited  refused\n", axis(column))
	fmt.Fprintf(out, "%-12s%s\n", "Sent", timeline(schedule(), column))
}

func drawRun(out io.Writer, r run) {
	var passed []time.Duration
	waited := 0
	for _, req := range r.requests {
		if req.passed {
			passed = append(passed, req.answered)
			if req.answered-req.sent >= column {
				waited++
			}
		}
	}
	fmt.Fprintf(out, "  %-10s%s %7d %7d %8d\n", r.framework, timeline(passed, column), len(passed), waited, len(r.requests)-len(passed))
}

// timeline shows how many of times fall in each column.
func timeline(times []time.Duration, column time.Duration) string {
	var counts [columns]int
	for _, t := range times {
		counts[min(t/column, columns-1)]++
	}
	var cells [columns]string
	for i, n := range counts {
		if cells[i] = strconv.Itoa(n); n == 0 {
			cells[i] = "."
		}
	}
	return strings.Join(cells[:], " ")
}
