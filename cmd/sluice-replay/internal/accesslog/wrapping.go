package accesslog

import "strings"

// wrapping is what the collectors of a log have said of a line.
type wrapping struct {
	wrapped bool
	source  string // the container or stream, where several share a file
	service string // the program, or the Compose service: a container's name without its number
	stamp   string // when a collector got the line, in ISO 8601
	header  string // the words before a syslog tag, which begin with that time in some other form
	piece   piece
}

// layer is what is left of a line once some of its prefixes are off.
type layer struct {
	text string
	wrapping
}

// maxLayers bounds the work on a line that is nothing but prefixes.
const maxLayers = 8

// unwrap takes off one prefix after another, since collectors can be stacked in any order.
// It returns every stage, from the whole line inwards, because what looks like a prefix
// may be the line's own start. They are valid until the next call. For a line that is not
// complete yet, it returns errNoRequest.
func (p *parser) unwrap(line string) ([]layer, error) {
	p.layers = append(p.layers[:0], layer{text: stripColours(line)})
	for len(p.layers) < maxLayers {
		l := p.layers[len(p.layers)-1]
		if l.text == "" || isRemark(l.text) || !l.cutPrefix() {
			break
		}
		if l.piece != unmarked {
			whole, err := p.cutLines.of(len(p.layers), l.source).join(l.text, l.piece)
			if err != nil {
				return nil, err
			}
			l.text, l.piece = stripColours(strings.TrimRight(whole, "\r")), unmarked
		}
		l.text, l.wrapped = trimStray(l.text), true
		p.layers = append(p.layers, l)
	}
	return p.layers, nil
}

// innermost returns what was left of the last line that was unwrapped.
func (p *parser) innermost() string { return p.layers[len(p.layers)-1].text }

// cutPrefix has one method for each kind of prefix. A method that finds its own takes it
// off and notes what it says. Any other changes nothing.
func (l *layer) cutPrefix() bool {
	switch l.text[0] {
	case '{':
		return l.cutDocker()
	case '<':
		return l.cutPriority()
	}
	return l.cutCompose() || l.cutPod() || l.cutTimestamp() || l.cutTag()
}

// isRemark reports whether a line is a comment, or one of journalctl's own, such as "-- Boot 1a2b --".
func isRemark(line string) bool {
	return strings.HasPrefix(line, "#") ||
		strings.HasPrefix(line, "-- ") && (strings.HasSuffix(strings.TrimSpace(line), " --") || strings.HasPrefix(line, "-- cursor: "))
}

// stripColours removes the escape sequences that a logger writes for a terminal.
func stripColours(line string) string {
	if strings.IndexByte(line, '\x1b') < 0 {
		return line
	}
	var plain strings.Builder
	for more := true; more; {
		var text string
		text, line, more = strings.Cut(line, "\x1b[")
		plain.WriteString(text)
		if line = strings.TrimLeft(line, "0123456789;"); line != "" {
			line = line[1:]
		}
	}
	return plain.String()
}
