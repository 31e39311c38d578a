package accesslog

import (
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

// format reads one kind of line.
type format struct {
	read      func(line string) (values, stamp, error)
	chatty    bool // see builtIn
	announced bool // by a line of the file, until the next such line
}

// parser turns one file's lines into entries.
type parser struct {
	opts     Options
	formats  []format // the one that last matched comes first
	jsonTree *jsonNode
	stamps   stamps

	pieces      map[string]string    // by source: the start of a line that goes on
	lastUndated map[string]time.Time // by source: the last time that had no date

	chatty       bool // the file holds a program's other output too
	assumedZone  bool
	twoAddresses int      // lines that began with two
	cutShort     int      // lines that did not reach the end of their template
	pathlessJSON int      // JSON lines with a client and a time, but no path
	services     []string // of Compose, that have logged requests
}

func newParser(opts Options) (*parser, error) {
	p := &parser{
		opts: opts, jsonTree: newJSONTree(), stamps: stamps{seed: maphash.MakeSeed()},
		pieces: map[string]string{}, lastUndated: map[string]time.Time{},
	}
	if opts.Format != "" {
		t, err := newTemplate(unquoteFormat(opts.Format), opts, known)
		p.formats = []format{p.templateFormat(t, false)}
		return p, err
	}
	p.formats = []format{{read: p.readJSON, chatty: true}}
	for _, b := range builtIns() {
		if t, err := newTemplate(b.template, opts, b.lookup); err == nil { // otherwise it lacks a field that the options name
			p.formats = append(p.formats, p.templateFormat(t, b.chatty))
		}
	}
	if opts.KeyField == "" && opts.TimeField == "" {
		p.formats = append(p.formats, format{read: p.readCommon})
	}
	return p, nil
}

// unquoteFormat also takes a format as it is pasted from nginx.conf: in quoted pieces,
// perhaps with the directive around them.
func unquoteFormat(format string) string {
	format = strings.TrimSpace(format)
	if strings.HasPrefix(format, "'") || strings.HasPrefix(format, "log_format ") {
		var joined strings.Builder
		for i, piece := range strings.Split(format, "'") {
			if i%2 == 1 {
				joined.WriteString(piece)
			}
		}
		format = joined.String()
	}
	return strings.NewReplacer(`\t`, "\t", `\"`, `"`).Replace(format)
}

func (p *parser) templateFormat(t *template, chatty bool) format {
	return format{chatty: chatty, read: func(line string) (values, stamp, error) {
		found, layout, whole := t.read(line)
		// An address that has a space or a "<" has swallowed a prefix of another format.
		if whole < t.required || strings.ContainsAny(found[peerWithPort], " <") {
			return found, stamp{}, errOtherFormat
		}
		at, ok := p.stamps.parse(found[when], layout)
		if !ok {
			return found, at, errOtherFormat
		}
		if whole < len(t.vars) {
			p.cutShort++
		}
		return found, at, nil
	}}
}

// errNoRequest is for a line that is sound and holds no request, such as a comment.
var errNoRequest = errors.New("it holds no request")

func (p *parser) parse(raw string) (Entry, error) {
	raw = stripColours(raw)
	line, w := unwrap(raw)
	if w.wrapped {
		if line = p.pieces[w.source] + line; w.partial && len(line) <= maxLine {
			p.pieces[w.source] = line
			return Entry{}, errNoRequest
		}
		delete(p.pieces, w.source)
		line = trimStray(stripColours(strings.TrimRight(line, "\r")))
	}
	if fields, ok := strings.CutPrefix(line, "#Fields:"); ok && p.opts.Format == "" {
		p.formats = append([]format{p.w3cFormat(fields)}, slices.DeleteFunc(p.formats, func(f format) bool { return f.announced })...)
	}
	if line == "" || line[0] == '#' {
		return Entry{}, errNoRequest
	}
	found, at, err := p.read(line)
	if w.wrapped && errors.Is(err, errOtherFormat) { // a line's own start may look like a wrapping
		if own, ownTime, err := p.read(raw); err == nil {
			return p.entry(own, ownTime, wrapping{})
		}
	}
	if err != nil {
		return Entry{}, err
	}
	p.chatty = p.chatty || w.wrapped
	if w.service != "" && len(p.services) < 5 && !slices.Contains(p.services, w.service) {
		p.services = append(p.services, w.service)
	}
	return p.entry(found, at, w)
}

func (p *parser) read(line string) (values, stamp, error) {
	for i, f := range p.formats {
		found, at, err := f.read(line)
		if errors.Is(err, errOtherFormat) {
			continue
		}
		if err == nil {
			p.formats[0], p.formats[i] = f, p.formats[0]
			p.chatty = p.chatty || f.chatty
		}
		return found, at, err
	}
	return values{}, stamp{}, errOtherFormat
}

func (p *parser) entry(found values, at stamp, w wrapping) (Entry, error) {
	for _, r := range []role{peer, forwarded, agent, key} {
		if found[r] == "-" {
			found[r] = ""
		}
	}
	e := Entry{Peer: found[peer], Forwarded: found[forwarded], Client: found[client], Key: found[key], Target: found[target], Agent: found[agent]}
	if withPort := found[peerWithPort]; withPort != "" { // an IPv6 address is not bracketed there
		e.Peer = withPort[:max(strings.LastIndexByte(withPort, ':'), 0)]
	}
	if e.Target == "" {
		e.Target = targetOf(found[requestLine])
	}
	if p.opts.KeyField != "" && e.Key == "" {
		return e, noField(p.opts.KeyField)
	}
	e.splitHops()
	e.Time = p.complete(at, w)
	return e, nil
}
