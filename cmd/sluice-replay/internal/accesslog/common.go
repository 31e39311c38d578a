package accesslog

import (
	"errors"
	"strings"
)

var errUnclearClient = errors.New("it has an address where no known format has the client: " +
	`say which field is the client with --log-format, as in '$host [$time_local] $remote_addr "$request"'`)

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
			found, err = p.readAroundTime(line[:from-1], line[from+len(text)+len("]"):])
			return found, at, err
		}
	}
}

func (p *parser) readAroundTime(head, tail string) (found values, err error) {
	var between string // what stands between the time and the request
	if !strings.HasPrefix(tail, ` "`) {
		if found, err = readS3(tail); !errors.Is(err, errOtherFormat) {
			return found, err
		}
		between, _, _ = strings.Cut(tail, `"`)
	}
	found[peer] = p.columns.client(head, hasAddress(between))
	readQuoted(tail, &found)
	// A server that looks up its clients logs names, but the name may as well be the site's.
	// So it stands only in a line that has nothing better.
	who := found[peer]
	if (who == "" || who == "-" && found[forwarded] == "" || IsHostName(who)) && (hasAddress(head) || hasAddress(tail)) {
		return found, errUnclearClient
	}
	if who == "" {
		return found, errOtherFormat
	}
	return found, nil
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
