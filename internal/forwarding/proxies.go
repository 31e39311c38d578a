// Package forwarding finds a client's address in the headers that proxies write. It is
// what packages keyfuncs and adapter share, and believes nothing that a client can have written.
package forwarding

import (
	"net/netip"
	"strings"
)

// These are the headers whose syntax matters, in canonical form.
const (
	XForwardedFor = "X-Forwarded-For"
	Forwarded     = "Forwarded"

	// It always ends with a port, and has no brackets round an IPv6 address.
	cloudFrontViewer = "Cloudfront-Viewer-Address"
)

// Proxies describes those in front of a service.
type Proxies struct {
	Trusted Ranges
	Header  string // in canonical form
	Hops    int    // if it is 0, the client is the first from the right that is not trusted
}

// Client reads the lines of the header that a trusted peer has sent. It returns the zero Addr if they name
// no client. The text is the client's entry, or "" if keeping that would keep more of its line alive.
func (p *Proxies) Client(lines []string) (client netip.Addr, text string) {
	list := hopList{lines: lines, forwarded: p.Header == Forwarded}
	for hop := 1; ; hop++ {
		entry, ok := list.pop()
		if !ok {
			break
		}
		if hop < p.Hops {
			continue
		}
		if p.Header == cloudFrontViewer {
			entry = withoutPort(entry)
		}
		client, text = ParseNode(entry), entry
		if p.Hops > 0 || !client.IsValid() || !p.Trusted.Contains(client) {
			break
		}
	}
	if list.rest != "" {
		text = ""
	}
	return client, text
}

func withoutPort(entry string) string {
	if i := strings.LastIndexByte(entry, ':'); i >= 0 && isPort(entry[i+1:]) && ParseNode(entry[:i]).IsValid() {
		return entry[:i]
	}
	return entry
}

// LastHops fills the room in hops with entries of X-Forwarded-For, from the right.
// One that is no address is the zero Addr, and ends the list.
func LastHops(hops []netip.Addr, lines []string) []netip.Addr {
	for list := (hopList{lines: lines}); len(hops) < cap(hops); {
		entry, ok := list.pop()
		if !ok {
			break
		}
		if hops = append(hops, ParseNode(entry)); !hops[len(hops)-1].IsValid() {
			break
		}
	}
	return hops
}
