package main

import (
	"bytes"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/view"
)

const commonTime = "02/Jan/2006:15:04:05 -0700"

var errNoTime = errors.New("it has no time like [17/May/2015:10:05:03 +0000]")

// parseCommon reads `[vhost] client ident user [time] "request" ...`. Only the
// client and the time must be whole.
func (f *format) parseCommon(line []byte) (entry, error) {
	// An IPv6 address or a user's name may have brackets too.
	for from := 0; ; {
		open := bytes.IndexByte(line[from:], '[')
		if open < 0 {
			return entry{}, errNoTime
		}
		from += open + 1
		stamp, _, closed := bytes.Cut(line[from:min(from+len(commonTime)+len(".000000000]"), len(line))], []byte("]"))
		if !closed || len(stamp) < len(commonTime) {
			continue
		}
		if !bytes.Equal(stamp, f.lastStamp) {
			t, err := time.Parse(commonTime, string(stamp))
			if err != nil {
				continue
			}
			f.lastStamp, f.lastTime = append(f.lastStamp[:0], stamp...), t
		}
		e := entry{client: clientOf(line[:from-1]), time: f.lastTime}
		if f.pathPrefix != "" {
			_, request, _ := bytes.Cut(line[from:], []byte(`"`))
			e.path = targetOf(request)
		}
		return e, nil
	}
}

// clientOf picks the client from the fields before the time.
func clientOf(head []byte) []byte {
	var first, second []byte
	count := 0
	for field := range bytes.FieldsSeq(head) {
		if count++; count == 1 {
			first = field
		} else if count == 2 {
			second = field
		}
	}
	// A fourth field is a virtual host in front, or a space in the user's name.
	// A comma makes a list of forwarded addresses, which the first field shows.
	switch {
	case count < 4 || string(second) == "-" || bytes.HasSuffix(first, []byte(",")):
		return first
	case !bytes.ContainsAny(second, ".:") && view.ParsePeer(string(first)).IsValid():
		return first
	}
	return second
}
