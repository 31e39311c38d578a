package main

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/view"
	"github.com/sluice/sluice/keyfuncs"
)

// request is all that is kept of a line: 12 bytes.
type request struct {
	second, micro uint32
	client        uint32
}

func (r request) unixMicro() int64 { return int64(r.second)*1e6 + int64(r.micro) }

func (r request) time() time.Time { return time.UnixMicro(r.unixMicro()).UTC() }

// traffic is what the logs hold.
type traffic struct {
	requests []request // in time order
	clients  []string  // keys, by request.client
	skipped  int
	skips    []string // the first few, by file and line
	doubts   []string // about how the files were read
}

// collector gathers traffic from lines.
type collector struct {
	traffic
	format format
	chunks [][]request // one growing slice would need room for two copies
	ids    map[string]uint32
}

func newCollector(f format) *collector { return &collector{format: f, ids: map[string]uint32{}} }

// addLine also takes the further lines that lie in one, after a bare CR or the
// NULs of a crash.
func (c *collector) addLine(line []byte) error {
	if bytes.IndexByte(line, 0) >= 0 {
		line = bytes.ReplaceAll(line, []byte{0}, []byte("\r"))
	}
	err := c.add(line)
	for _, rest, more := bytes.Cut(line, []byte("\r")); more; _, rest, more = bytes.Cut(rest, []byte("\r")) {
		next, _, _ := bytes.Cut(rest, []byte("\r"))
		if len(next) > 0 && c.add(trimStray(next)) == nil {
			err = nil
		}
	}
	return err
}

func (c *collector) add(line []byte) error {
	e, err := c.format.parse(line)
	if err != nil {
		return err
	}
	if e.time.Unix() < 0 || e.time.Unix() > math.MaxUint32 {
		return errors.New("its time is not from 1970 to 2105")
	}
	id, known := c.ids[string(e.client)] // most clients are spelled as their keys
	var key string
	if !known {
		if key, err = c.keyOf(string(e.client)); err != nil {
			return err
		}
		id, known = c.ids[key]
	}
	if !c.format.wants(e.path) {
		return nil
	}
	if !known {
		id = uint32(len(c.clients))
		c.ids[key], c.clients = id, append(c.clients, key)
	}
	const chunkSize = 1 << 14
	if len(c.chunks) == 0 || len(c.chunks[len(c.chunks)-1]) == chunkSize {
		c.chunks = append(c.chunks, make([]request, 0, chunkSize))
	}
	last := &c.chunks[len(c.chunks)-1]
	*last = append(*last, request{uint32(e.time.Unix()), uint32(e.time.Nanosecond() / 1000), id})
	return nil
}

// keyOf groups addresses by asking the key function that middleware uses.
func (c *collector) keyOf(client string) (string, error) {
	switch peer, isAddress := asPeer(client); {
	case isAddress || client == "unix:" || client == "@":
		return keyfuncs.IP()(view.HTTP{R: &http.Request{RemoteAddr: peer}}), nil
	case c.format.keyField != "":
		return client, nil
	case isHostName(client): // as a server that looks up names logs them
		return strings.ToLower(client), nil
	}
	return "", errors.New("its client is not one address")
}

func isHostName(s string) bool {
	s = strings.ToLower(s)
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return strings.Trim(s, letters+"0123456789.-_") == "" && (s == "localhost" ||
		strings.Contains(s, ".") && strings.ContainsAny(s[strings.LastIndexByte(s, '.'):], letters))
}

// finish sorts the requests: first into spans of time, as they are copied, and
// then within each, which is much quicker than one sort of them all.
func (c *collector) finish() *traffic {
	first, last, total := uint32(math.MaxUint32), uint32(0), 0
	for _, chunk := range c.chunks {
		for _, r := range chunk {
			first, last, total = min(first, r.second), max(last, r.second), total+1
		}
	}
	spans := uint32(min(total/8+2, 1<<17))
	width, next := (last-first)/spans+1, make([]int, spans+1)
	for _, chunk := range c.chunks {
		for _, r := range chunk {
			next[(r.second-first)/width+1]++
		}
	}
	for i := range spans {
		next[i+1] += next[i]
	}

	t := c.traffic
	if c.format.twoAddresses > total/2 {
		t.doubts = append(t.doubts, "most lines begin with two addresses, which were read as the virtual host and then the client; "+
			"if the client is the first, cut out the second")
	}
	t.requests = make([]request, total)
	for _, chunk := range c.chunks {
		for _, r := range chunk {
			at := &next[(r.second-first)/width]
			t.requests[*at] = r
			*at++
		}
	}
	start := 0
	for _, end := range next[:spans] {
		slices.SortFunc(t.requests[start:end], func(a, b request) int { return cmp.Compare(a.unixMicro(), b.unixMicro()) })
		start = end
	}
	return &t
}
