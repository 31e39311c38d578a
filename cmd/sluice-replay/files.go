package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice-replay/internal/report"
)

// readLogs adds the requests of all the files to opts.collector.
func readLogs(opts options, stdin io.Reader, stderr io.Writer) (report.Reading, error) {
	reading := report.Reading{ByAddress: opts.read.KeyField == ""}
	names, repeats := distinct(opts.files)
	for _, name := range repeats {
		reading.Warnings = append(reading.Warnings, name+" is named twice, and counts once")
	}
	var skips, doubts []string
	empty := 0
	for _, name := range names {
		label, summary, err := readLog(name, opts, stdin, stderr)
		if errors.Is(err, accesslog.ErrEmpty) && empty < len(names)-1 { // as a log is, just after rotation
			reading.Warnings, empty = append(reading.Warnings, err.Error()), empty+1
		} else if err != nil {
			return reading, err
		}
		reading.Skipped, reading.Ignored = reading.Skipped+summary.Skipped, reading.Ignored+summary.Ignored
		for _, skip := range summary.Skips[:min(len(summary.Skips), accesslog.MaxSkips-len(skips))] {
			skips = append(skips, fmt.Sprintf("skipped %s:%d: %v", label, skip.Line, skip.Why))
		}
		for _, doubt := range summary.Doubts {
			if !slices.Contains(doubts, doubt) { // rotated files all have the same
				doubts, reading.Warnings = append(doubts, doubt), append(reading.Warnings, label+": "+doubt)
			}
		}
	}
	if more := reading.Skipped - len(skips); more > 0 {
		skips = append(skips, fmt.Sprintf("skipped %d more unreadable lines", more))
	}
	reading.Warnings = append(reading.Warnings, skips...)
	return reading, nil
}

// distinct sets aside the names that lead to a file that an earlier one leads to.
func distinct(all []string) (names, repeats []string) {
	var seen []os.FileInfo
	for _, name := range all {
		info, err := os.Stat(name) // an error shows when the file is read
		if slices.Contains(names, name) || err == nil && slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			repeats = append(repeats, name)
			continue
		}
		if names = append(names, name); err == nil {
			seen = append(seen, info)
		}
	}
	return names, repeats
}

func readLog(name string, opts options, in io.Reader, stderr io.Writer) (label string, summary accesslog.Summary, err error) {
	label, size := "standard input", int64(-1)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return name, summary, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > 0 {
			size = info.Size()
		}
		label, in = name, file
	}
	bar := newBar(stderr, size, report.Printable(label), progressbar.OptionShowBytes(true))
	defer bar.Finish() //nolint:errcheck // it only draws

	if summary, err = accesslog.Read(io.TeeReader(in, bar), opts.read, opts.collector.Add); err != nil {
		err = fmt.Errorf("%s: %w", label, err)
	}
	return label, summary, err
}

// newBar draws only on a terminal.
func newBar(stderr io.Writer, total int64, label string, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(stderr), progressbar.OptionSetVisibility(isTerminal(stderr)),
		progressbar.OptionSetDescription(label), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetWidth(20), progressbar.OptionClearOnFinish())...)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
