package accesslog

import (
	"cmp"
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
	columns  columns
	layers   []layer // of the current line

	cutLines     cutLines
	lastUndated  map[uint64]time.Time // by the hash of the source, which may be long: the last time that had no date
	lastYearless time.Time            // the last time of a header that had no year

	chatty       bool // the file holds a program's other output too
	assumedZone  bool
	cutShort     int      // lines that did not reach the end of their template
	fitsTwice    int      // lines whose client depends on whether the user's format describes their prefix
	pathlessJSON int      // JSON lines with a client and a time, but no path
	services     []string // those that have logged requests
}

func newParser(opts Options) (*parser, error) {
	p := &parser{
		opts: opts, jsonTree: newJSONTree(), stamps: stamps{seed: maphash.MakeSeed()},
		lastUndated: map[uint64]time.Time{},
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
		if found[downstream] != "" && found[requestLine] == "- - -" { // Istio logs plain TCP connections too
			return found, at, notRequest{errors.New("it is about a TCP connection, not a request")}
		}
		if whole < len(t.vars) {
			p.cutShort++
		}
		return found, at, nil
	}}
}

// errNoRequest is for a line that is sound and holds no request, such as a comment.
var errNoRequest = errors.New("it holds no request")

// errBlob is for a line such as "[1.2K blob data]".
var errBlob = errors.New("journalctl left its text out: run that with --all")

func (p *parser) parse(raw string) (Entry, error) {
	layers, err := p.unwrap(raw)
	if err != nil {
		return Entry{}, err
	}
	depth := len(layers) - 1
	inner := p.innermost()
	if fields, ok := strings.CutPrefix(inner, "#Fields:"); ok && p.opts.Format == "" {
		p.formats = slices.DeleteFunc(p.formats, func(f format) bool { return f.announced })
		if len(fields) > maxFieldsLine {
			return Entry{}, errLongFieldsLine
		}
		p.formats = slices.Insert(p.formats, 0, p.w3cFormat(fields))
	}
	found, at, err := p.read(inner)
	// A line's own start may look like a prefix, so those are put back one by one.
	for depth > 0 && (errors.Is(err, errOtherFormat) || errors.Is(err, errNoRequest)) {
		depth--
		if own, ownTime, ownErr := p.read(layers[depth].text); ownErr == nil {
			found, at, err = own, ownTime, nil
		}
	}
	if err != nil {
		if strings.HasSuffix(inner, " blob data]") {
			err = errBlob
		}
		return Entry{}, err
	}
	if p.opts.Format != "" && depth > 0 {
		found, at, depth = p.reconsider(layers, found, at, depth)
	}
	w := &layers[depth].wrapping
	p.chatty = p.chatty || w.wrapped
	if service := w.service[:min(len(w.service), 80)]; service != "" && len(p.services) < 5 && !slices.Contains(p.services, service) {
		p.services = append(p.services, strings.Clone(service))
	}
	return p.entry(&found, at, w)
}

// reconsider is for a user's format that describes a prefix too, and is so loose that it also fits
// without. The whole line wins if its client is an address, and otherwise the innermost reading whose client is.
func (p *parser) reconsider(layers []layer, found values, at stamp, depth int) (values, stamp, int) {
	who, hasAddress := found.who()
	for outer := depth - 1; outer >= 0; outer-- {
		if hasAddress && outer > 0 {
			continue
		}
		other, otherTime, err := p.read(layers[outer].text)
		switch otherWho, otherHasAddress := other.who(); {
		case err != nil:
		case otherHasAddress:
			return other, otherTime, outer
		case !hasAddress && otherWho != who && !strings.Contains(otherWho, " "):
			p.fitsTwice++
			return found, at, depth
		}
	}
	return found, at, depth
}

// who returns the text that names a line's client, and whether the line has an address
// where its format expects one.
func (v *values) who() (name string, hasAddress bool) {
	_, last := cutLastHop(cmp.Or(v[peer], v[forwarded], v[key]))
	return cmp.Or(v[key], last), isAddress(last)
}

func (p *parser) read(line string) (values, stamp, error) {
	if line == "" || isRemark(line) {
		return values{}, stamp{}, errNoRequest
	}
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

func (p *parser) entry(found *values, at stamp, w *wrapping) (Entry, error) {
	for _, r := range []role{peer, downstream, forwarded, agent, key} {
		if found[r] == "-" {
			found[r] = ""
		}
	}
	e := Entry{Key: found[key], Target: found[target], Agent: found[agent]}
	if e.Target == "" {
		e.Target = targetOf(found[requestLine])
	}
	if p.opts.KeyField != "" && e.Key == "" {
		return e, noField(p.opts.KeyField)
	}
	e.setRoute(found)
	e.Time = p.complete(at, w)
	return e, nil
}
