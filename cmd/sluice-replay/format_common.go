package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"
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
		e := entry{client: f.clientOf(line[:from-1]), time: f.lastTime}
		if f.pathPrefix != "" {
			_, request, _ := bytes.Cut(line[from:], []byte(`"`))
			e.path = targetOf(request)
		}
		return e, nil
	}
}

// clientOf picks the client from the fields before the time: the last address
// before ident and user, or else the field that stands where it would.
func (f *format) clientOf(head []byte) []byte {
	fields := slices.AppendSeq(make([][]byte, 0, 8), bytes.FieldsSeq(head))
	switch {
	case len(fields) == 0:
		return nil
	case len(fields) < 4 || string(fields[1]) == "-":
		return fields[0]
	}
	var client []byte
	for _, field := range fields[:len(fields)-2] {
		if bytes.HasSuffix(field, []byte(",")) {
			return field // a forwarded list, which names no one client
		}
		if _, isAddress := asPeer(string(field)); isAddress {
			if client != nil {
				f.twoAddresses++
			}
			client = field
		}
	}
	if client == nil {
		return fields[1]
	}
	return client
}

// asPeer spells a logged client as a request's RemoteAddr, where brackets need
// a port, and reports whether it is an address.
func asPeer(client string) (peer string, isAddress bool) {
	if strings.HasSuffix(client, "]") {
		client += ":0"
	}
	return client, view.ParsePeer(client).IsValid()
}
