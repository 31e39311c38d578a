package accesslog

import (
	"slices"
	"strings"
)

// readCommon reads the Common and Combined formats, and nginx's "main", which adds the
// forwarded list. They are no template, since servers put all sorts of things first:
//
//	[vhost] client ident user [time] "request" status bytes "referer" "agent" "forwarded"
//
// Only the client and the time must be whole.
func (p *parser) readCommon(line string) (found values, at stamp, err error) {
	// An IPv6 address or a user's name may have brackets too.
	for from := 0; ; {
		open := strings.IndexByte(line[from:], '[')
		if open < 0 {
			return found, at, errOtherFormat
		}
		from += open + 1
		text, _, closed := strings.Cut(line[from:min(from+len(commonTime)+len(".000000000]"), len(line))], "]")
		if !closed || len(text) < len(commonTime) {
			continue
		}
		if at, closed = p.stamps.parse(text, commonTime); closed {
			if found[peer] = p.clientOf(line[:from-1]); found[peer] == "" {
				return found, at, errOtherFormat
			}
			readQuoted(line[from:], &found)
			return found, at, nil
		}
	}
}

func readQuoted(s string, found *values) {
	_, s, _ = strings.Cut(s, `"`)
	found[requestLine], s, _ = cutQuoted(s)
	_, s, _ = strings.Cut(s, `"`)
	_, s, _ = cutQuoted(s) // the referer
	s, ok := strings.CutPrefix(s, ` "`)
	if !ok {
		return
	}
	found[agent], s, _ = cutQuoted(s)
	if s, ok = strings.CutPrefix(s, ` "`); !ok {
		return
	}
	// Other servers put other things here.
	if list, _, closed := cutQuoted(s); closed && list != "-" {
		for hop := range strings.SplitSeq(list, ",") {
			if isAddress(strings.TrimSpace(hop)) {
				found[forwarded] = list
			}
		}
	}
}

// clientOf picks the client from the fields before the time: the last address
// before ident and user, or else the field that stands where it would.
func (p *parser) clientOf(head string) string {
	if first, rest, _ := strings.Cut(head, " "); rest == "- - " {
		return first
	}
	fields := slices.Collect(strings.FieldsSeq(strings.ReplaceAll(head, ", ", ","))) // a list of hops is one field
	switch {
	case len(fields) == 0:
		return ""
	case len(fields) < 4 || fields[1] == "-":
		return fields[0]
	}
	client := ""
	for _, field := range fields[:len(fields)-2] {
		if isAddress(field[strings.LastIndexByte(field, ',')+1:]) {
			if client != "" {
				p.twoAddresses++
			}
			client = field
		} else if strings.HasPrefix(field, "(") && client != "" {
			p.twoAddresses++
			break
		}
	}
	if client == "" {
		return fields[1]
	}
	return client
}
