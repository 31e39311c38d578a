package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine       = 1 << 20
	skipsToReport = 5
)

var (
	errLongLine = errors.New("the line is over 1 MiB")
	errEmpty    = errors.New("it is empty")
)

// readLogs returns the requests of all the files, in time order.
func readLogs(names []string, f format, stdin io.Reader, stderr io.Writer) (*traffic, error) {
	c := newCollector(f)
	for _, name := range names {
		err := readLog(c, name, stdin, stderr)
		if errors.Is(err, errEmpty) && len(c.doubts) < len(names)-1 { // as a log is, just after rotation
			c.doubts = append(c.doubts, name+" is empty")
		} else if err != nil {
			return nil, err
		}
	}
	return c.finish(), nil
}

func readLog(c *collector, name string, in io.Reader, stderr io.Writer) error {
	size := int64(-1)
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > 0 {
			size = info.Size()
		}
		in = file
	}
	bar := newBar(stderr, size, printable(name), progressbar.OptionShowBytes(true))
	defer bar.Finish() //nolint:errcheck // it only draws

	text, err := decode(io.TeeReader(in, bar))
	if err == nil {
		err = readLines(c, name, text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// newBar draws only on a terminal.
func newBar(stderr io.Writer, total int64, label string, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(stderr), progressbar.OptionSetVisibility(isTerminal(stderr)),
		progressbar.OptionSetDescription(label), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetWidth(20), progressbar.OptionClearOnFinish())...)
}

func decode(in io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(in, 1<<16)
	in = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if in, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), nil
}

func readLines(c *collector, name string, text io.Reader) error {
	lines := bufio.NewReaderSize(text, maxLine+len("\r\n"))
	readable, why := false, errEmpty
	for number := 1; ; number++ {
		line, err := nextLine(lines)
		switch {
		case errors.Is(err, io.EOF):
			if !readable {
				return fmt.Errorf("no readable line (%w); expected %s", why, c.format.expected())
			}
			return nil
		case err != nil && !errors.Is(err, errLongLine):
			return err
		case err == nil && len(line) == 0:
			continue
		case err == nil:
			if err = c.addLine(line); err == nil {
				readable = true
				continue
			}
		}
		if errors.Is(why, errEmpty) {
			why = fmt.Errorf("line %d: %w", number, err)
		}
		if c.skipped++; c.skipped <= skipsToReport {
			c.skips = append(c.skips, fmt.Sprintf("%s:%d: %v", name, number, err))
		}
	}
}

// nextLine returns a line without its end, and without the stray bytes that
// truncating or joining logs leaves before one.
func nextLine(lines *bufio.Reader) ([]byte, error) {
	line, err := lines.ReadSlice('\n')
	long := len(bytes.TrimRight(line, "\r\n")) > maxLine
	for errors.Is(err, bufio.ErrBufferFull) {
		long = true
		_, err = lines.ReadSlice('\n')
	}
	switch {
	case err != nil && (!errors.Is(err, io.EOF) || len(line) == 0):
		return nil, err
	case long:
		return nil, errLongLine
	}
	return trimStray(bytes.TrimRight(line, "\r\n")), nil
}

func trimStray(b []byte) []byte {
	for len(b) > 0 && (b[0] <= ' ' || b[0] > '~') {
		b = b[1:]
	}
	return b
}
