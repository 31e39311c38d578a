package main

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

type bench struct {
	rounds int
	only   *regexp.Regexp
}

// inShortRounds is for a section whose rounds are short. It runs more of them, so that
// a noisy moment spoils a smaller share.
func (b bench) inShortRounds() bench {
	b.rounds *= 5
	return b
}

// entry is one contender's round, which returns one figure or several.
type entry struct {
	name  string
	round func() []float64
}

// medians runs the entries in turn, round after round, each time starting with
// another, so that a noisy moment falls on all alike.
func (b bench) medians(entries []entry) map[string][]float64 {
	samples := map[string][][]float64{}
	for round := range b.rounds {
		for i := range entries {
			e := entries[(i+round)%len(entries)]
			samples[e.name] = append(samples[e.name], e.round())
		}
	}
	medians := map[string][]float64{}
	for name, rounds := range samples {
		for figure := range rounds[0] {
			var values []float64
			for _, r := range rounds {
				values = append(values, r[figure])
			}
			slices.Sort(values)
			medians[name] = append(medians[name], values[len(values)/2])
		}
	}
	return medians
}

// timed makes calls on each of several goroutines, all of which must come out
// as want. It returns nanoseconds and allocations for each call.
func timed(name string, goroutines, calls int, want bool, call func(i int) bool) []float64 {
	var before, after runtime.MemStats
	var wg sync.WaitGroup
	right := make([]int, goroutines)
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range goroutines {
		wg.Go(func() {
			n := 0
			for i := g * calls; i < (g+1)*calls; i++ {
				if call(i) == want {
					n++
				}
			}
			right[g] = n
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	if wrong := calls - slices.Min(right); wrong > 0 {
		panic(fmt.Sprintf("%s: %d of %d calls did not come out as admitted=%v", name, wrong, calls, want))
	}
	total := float64(goroutines * calls)
	return []float64{float64(elapsed) / total, float64(after.Mallocs-before.Mallocs) / total}
}

func heap() float64 {
	runtime.GC()
	runtime.GC() // for what finalizers held
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// table has a row for each contender, in the order that they first appear.
type table struct {
	title   string
	columns []string
	rows    []string
	cells   map[[2]string]string
}

func newTable(title string) *table { return &table{title: title, cells: map[[2]string]string{}} }

func (t *table) set(row, column, format string, figure ...any) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.cells[[2]string{row, column}] = fmt.Sprintf(format, figure...)
}

func (t *table) print() {
	fmt.Printf("\n| %s | %s |\n|---|%s\n", t.title, strings.Join(t.columns, " | "), strings.Repeat("--:|", len(t.columns)))
	for _, row := range t.rows {
		fmt.Print("| ", row, " |")
		for _, column := range t.columns {
			fmt.Print(" ", t.cells[[2]string{row, column}], " |")
		}
		fmt.Println()
	}
}
