package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	_ "time/tzdata" // for calendar limits on a machine without zones

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/report"
)

func main() {
	debug.SetGCPercent(20) // the heap is large and has few pointers, so collecting is cheap
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit status: 2 for misuse, 1 for any other failure.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stdout)
	if err == nil && len(opts.files) == 0 {
		if opts.files = []string{"-"}; isTerminal(stdin) {
			err = errors.New("name a log file, or pipe one in")
		}
	}
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "sluice-replay: %s\nTry 'sluice-replay --help'.\n", report.Printable(err.Error()))
		return 2
	}
	if err := replayLogs(opts, stdin, stdout, stderr); err != nil {
		fmt.Fprintf(stderr, "sluice-replay: %s\n", report.Printable(err.Error()))
		return 1
	}
	return 0
}

func replayLogs(opts options, stdin io.Reader, stdout, stderr io.Writer) error {
	reading, err := readLogs(opts, stdin, stderr)
	if err != nil {
		return err
	}
	bar := newBar(stderr, 100, "replaying")
	r := report.New(opts.collector.Traffic(), reading, opts.limits, func(done, total int) {
		_ = bar.Set(100 * done / total) // it only draws
	})
	_ = bar.Finish()
	if opts.html != "" {
		var page bytes.Buffer
		if err := r.WritePage(&page); err != nil {
			return err
		}
		if err := os.WriteFile(opts.html, page.Bytes(), 0o666); err != nil {
			return err
		}
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(stderr, "warning:", report.Printable(warning))
	}
	if opts.json {
		return r.WriteJSON(stdout)
	}
	return r.WriteTables(stdout)
}
