package accesslog

import "errors"

var errNoLastPiece = errors.New("the log ends before the last piece of a line that was cut")

// piece is how a runtime that cuts long lines has marked one.
type piece int

const (
	unmarked piece = iota
	partial        // it goes on in the stream's next
	final
)

// cutLine is a line whose pieces are being joined. It never holds much more than maxLine.
type cutLine struct {
	start  []byte
	isLong bool // pieces have been dropped
}

// join returns the whole line once text is its final piece, and errNoRequest until then.
func (c *cutLine) join(text string, p piece) (string, error) {
	if p == final && !c.isOpen() {
		return text, nil
	}
	if c.isLong = c.isLong || len(c.start)+len(text) > maxLine; !c.isLong {
		c.start = append(c.start, text...)
	}
	if p == partial {
		return "", errNoRequest
	}
	whole := *c
	*c = cutLine{start: c.start[:0]}
	if whole.isLong {
		return "", errLongLine
	}
	return string(whole.start), nil
}

func (c *cutLine) isOpen() bool { return len(c.start) > 0 || c.isLong }

// cutLines has a line for each stream of each layer, since one runtime may run in another.
type cutLines [maxLayers]struct{ stdout, stderr cutLine }

func (c *cutLines) of(depth int, stream string) *cutLine {
	if stream == "stderr" {
		return &c[depth].stderr
	}
	return &c[depth].stdout
}

// open returns how many lines still lack their final piece.
func (c *cutLines) open() (n int) {
	for i := range c {
		for _, line := range []*cutLine{&c[i].stdout, &c[i].stderr} {
			if line.isOpen() {
				n++
			}
		}
	}
	return n
}
