package main

import (
	"bytes"
	"errors"
	"net/url"
	"strings"
	"time"
)

// format reads lines. Each is recognised by itself, so logs can be mixed.
type format struct {
	keyField, timeField string
	pathPrefix          string

	twoAddresses int // lines on which the client was the second of two

	// Neighbouring lines often share their time.
	lastStamp []byte
	lastTime  time.Time
}

// entry is what a line says. Its slices may point into the line.
type entry struct {
	client, path []byte
	time         time.Time
}

func (f *format) parse(line []byte) (entry, error) {
	switch {
	case bytes.HasPrefix(line, []byte("{")):
		return f.parseJSON(line)
	case f.keyField != "" || f.timeField != "":
		return entry{}, errors.New("it is not JSON, which --key-field and --time-field need")
	}
	return f.parseCommon(line)
}

func (f *format) expected() string {
	return `the Common or Combined format (198.51.100.7 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" ...), ` +
		"or JSON lines from Caddy, Traefik, Cloudflare or nginx, or other JSON lines with --key-field and --time-field"
}

// wants reports whether a request's target passes --path.
func (f *format) wants(target []byte) bool {
	if f.pathPrefix == "" {
		return true
	}
	if _, rest, absolute := bytes.Cut(target, []byte("://")); absolute && target[0] != '/' {
		if target = []byte("/"); bytes.Contains(rest, target) {
			target = rest[bytes.IndexByte(rest, '/'):]
		}
	}
	path, _, _ := strings.Cut(string(target), "?")
	decoded, _ := url.PathUnescape(path)
	return strings.HasPrefix(decoded, f.pathPrefix) || bytes.HasPrefix(target, []byte(f.pathPrefix))
}

// targetOf cuts the target from a request line, "GET /path HTTP/1.1".
func targetOf(requestLine []byte) []byte {
	_, rest, _ := bytes.Cut(requestLine, []byte(" "))
	target, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	return target
}
