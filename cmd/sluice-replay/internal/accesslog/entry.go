// Package accesslog reads requests from access logs. Each line is recognised by itself,
// so logs can be mixed.
//
//	file.go      bytes to lines: gzip, encodings, damage
//	wrapping.go  takes off what collectors put before a line: those in containers.go and syslog.go
//	pieces.go    joins a line that a container runtime has cut
//	parser.go    tries the formats on what is left
//	template.go  the reader for text formats, and formats.go the table of them
//	common.go, s3.go, json.go, w3c.go   the formats that no fixed template describes
//	columns.go   which of the fields before a Common line's time is the client
//	route.go     the peer and the forwarded list, from the pieces that a server logs
//	time.go      timestamps, and what is assumed where they lack a date or zone
package accesslog

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sluice/sluice/adapter"
)

// Entry is what a line says of a request. Any text may be empty, and all of it is part
// of the line: clone what you keep.
type Entry struct {
	Time      time.Time
	Peer      string // the other end of the connection: an address or a host's name
	Forwarded string // the X-Forwarded-For list
	Client    string // the client as the server itself worked it out, if it logs that too
	Key       string // the value of Options.KeyField
	Target    string // a path with its query, or a whole URL
	Agent     string
}

// Options say how to read. The zero value reads the built-in formats.
type Options struct {
	KeyField, TimeField string
	Format              string // a text format in nginx's notation, in place of the built-in ones
}

// Address reads a logged address, with or without brackets and a port.
func Address(text string) (addr netip.Addr, ok bool) {
	if !mayBeAddress(text) {
		return addr, false
	}
	if strings.HasSuffix(text, "]") {
		text += ":0"
	}
	addr = adapter.ParsePeer(text)
	return addr, addr.IsValid()
}

// mayBeAddress rules out most other text, since a parser's error is slow to make.
func mayBeAddress(text string) bool {
	if text != "" && isDigit(text[0]) && strings.IndexByte(text, '.') >= 0 {
		return true
	}
	before, _, hasColon := strings.Cut(text, ":")
	return hasColon && len(before) <= len("[2001") && !strings.Contains(text, "/")
}

func isAddress(text string) bool {
	_, ok := Address(text)
	return ok
}

// IsHostName wants a letter in the last label, so that a damaged address is no name.
func IsHostName(text string) bool {
	const maxLength = 253
	hasLetter := false
	for i := range len(text) {
		switch c := text[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
			hasLetter = true
		case c == '.':
			hasLetter = false
		case !isDigit(c) && c != '-' && c != '_':
			return false
		}
	}
	return hasLetter && len(text) <= maxLength
}

// targetOf cuts the target from a request line, "GET /path HTTP/1.1".
func targetOf(requestLine string) string {
	_, rest, _ := strings.Cut(requestLine, " ")
	target, _, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	return target
}

// errOtherFormat says that a line is not in the format that was tried. Any other error
// is about a line that is.
var errOtherFormat = errors.New("it is in no known format")

// ErrNotAddress is for a line whose client is neither an address nor a host's name.
var ErrNotAddress = errors.New("its client is not an address")

// notRequest marks the error of a line that its format says is not about a request.
type notRequest struct{ error }

func noField(name string) error { return fmt.Errorf("it has no field %q", name) }
