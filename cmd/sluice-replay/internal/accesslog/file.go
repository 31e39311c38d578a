package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine = 1 << 20

	// maxSkipped is how far the end of a long line is looked for. A stream may have none.
	maxSkipped = 256 << 20
)

var (
	// ErrEmpty is the error for a file without a line.
	ErrEmpty = errors.New("it is empty")

	errLongLine = errors.New("the line is over 1 MiB")
	errEndless  = errors.New("has no end within 256 MiB")
)

// Check returns what is wrong with the options, if anything.
func (opts Options) Check() error {
	_, err := newParser(opts)
	return err
}

// Read passes each request in a log, plain or gzipped, to take. If take returns an error,
// the line counts as unreadable for that reason. It is an error if no line is readable.
func Read(in io.Reader, opts Options, take func(*Entry) error) (Summary, error) {
	p, err := newParser(opts)
	if err != nil {
		return Summary{}, err
	}
	text, zipped, err := decode(in)
	if err != nil {
		return Summary{}, err
	}
	f := file{parser: p, take: take}
	lines := bufio.NewReaderSize(text, maxLine+len("\r\n"))
	for f.number = 1; ; f.number++ {
		switch line, err := nextLine(lines); {
		case errors.Is(err, io.EOF):
			return f.summary()
		case errors.Is(err, errLongLine):
			f.skip(line, line, err)
		case errors.Is(err, errEndless):
			return Summary{}, f.whyEndless(line)
		case err != nil && zipped:
			f.damage = err
			return f.summary()
		case err != nil:
			return Summary{}, err
		case line != "":
			f.addLine(line)
		}
	}
}

func decode(in io.Reader) (text io.Reader, zipped bool, err error) {
	buffered := bufio.NewReaderSize(in, 1<<16)
	in = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if in, err = gzip.NewReader(buffered); err != nil {
			return nil, true, fmt.Errorf("its gzip header is damaged: %w", err)
		}
		zipped = true
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), zipped, nil
}

// nextLine returns a line without its end, and without the stray bytes that truncating
// or joining logs leaves before one. Of a line that is too long it returns the start.
func nextLine(lines *bufio.Reader) (string, error) {
	raw, err := lines.ReadSlice('\n')
	line := strings.TrimRight(string(raw), "\r\n")
	long := len(line) > maxLine
	for read := len(raw); errors.Is(err, bufio.ErrBufferFull); read += lines.Size() {
		if long = true; read > maxSkipped {
			return line, errEndless
		}
		_, err = lines.ReadSlice('\n')
	}
	switch {
	case err != nil && (!errors.Is(err, io.EOF) || len(raw) == 0):
		return "", err
	case long:
		return line, errLongLine
	}
	return trimStray(line), nil
}

func trimStray(s string) string {
	for s != "" && (s[0] <= ' ' || s[0] > '~') && !strings.HasPrefix(s, "\x1b[") {
		s = s[1:]
	}
	return s
}

// addLine also takes the further lines that lie in one, after a bare CR or the
// NULs of a crash.
func (f *file) addLine(line string) {
	if strings.IndexByte(line, 0) >= 0 {
		line = strings.ReplaceAll(line, "\x00", "\r")
	}
	first, rest, more := strings.Cut(line, "\r")
	err := f.add(first)
	if more && err != nil && !errors.Is(err, errNoRequest) { // the CR may lie inside a field
		err = f.add(line)
	}
	own := f.parser.innermost()
	for next := range strings.SplitSeq(rest, "\r") {
		if next != "" && f.add(trimStray(next)) == nil {
			err = nil
		}
	}
	if err != nil && !errors.Is(err, errNoRequest) {
		f.skip(line, own, err)
	}
}

func (f *file) add(line string) (err error) {
	if f.entry, err = f.parser.parse(line); err == nil {
		err = f.take(&f.entry)
	}
	if err == nil {
		f.readable++
	}
	return err
}
