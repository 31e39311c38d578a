package adapter

import (
	"net/http"
	"net/netip"
	"net/textproto"
	"slices"

	"github.com/sluice/sluice/internal/forwarding"
	"github.com/sluice/sluice/keyfuncs"
)

// ClientBehind makes a request's ProxiedClient, for a framework that shows which header it reads
// and which proxies it trusts. Those are written as in [keyfuncs.IPConfig], and any other entry
// is left out. The result is nil if the framework reads no header, or trusts nobody or anybody.
func ClientBehind(header string, trusted []string) func(keyfuncs.Request) netip.Addr {
	trusted = slices.DeleteFunc(slices.Clone(trusted), func(entry string) bool {
		_, err := forwarding.ParseRanges([]string{entry})
		return err != nil
	})
	ranges, _ := forwarding.ParseRanges(trusted)
	if header == "" || ranges.Empty() || ranges.Contains(netip.MustParseAddr(stranger4)) || ranges.Contains(netip.MustParseAddr(stranger6)) {
		return nil
	}
	proxies := forwarding.Proxies{Trusted: ranges, Header: textproto.CanonicalMIMEHeaderKey(header)}
	return func(r keyfuncs.Request) (client netip.Addr) {
		if ranges.Contains(forwarding.Plain(r.Peer())) {
			client, _ = proxies.Client(r.HeaderLines(proxies.Header))
		}
		return client
	}
}

// The strangers are addresses that are nobody's proxy, so a framework that trusts one trusts anybody. Nothing is
// sent to them. They belong to AS112, which only absorbs stray DNS queries. Those for documentation would not do, since tests trust them.
const (
	stranger4 = "192.175.48.254"
	stranger6 = "2620:4f:8000::fe"

	// unreadable stands for an entry of X-Forwarded-For that is no address.
	unreadable = "192.175.48.253"
)

// No real chain of proxies is longer than this.
const maxHops = 16

// AskFramework is a request's ProxiedClient, for a framework on net/http that hides which proxies it
// trusts. clientIP must return the client's address as the framework finds it in a given request.
//
// The answer is taken only if the framework would not believe the same headers from a stranger.
func AskFramework(r *http.Request, clientIP func(*http.Request) string) netip.Addr {
	hops := forwarding.LastHops(make([]netip.Addr, 0, maxHops), r.Header[forwarding.XForwardedFor])
	probe := new(*r)
	probe.Header = tidyHeader(r.Header, hops)
	client := forwarding.ParseNode(clientIP(probe))
	if len(hops) > 1 && client != hops[0] && readsFromTheLeft(*probe, clientIP) {
		client = hops[0]
	}
	if !client.IsValid() || isMadeUp(client) || client == forwarding.Plain(ParsePeer(r.RemoteAddr)) {
		return netip.Addr{}
	}
	if probe.RemoteAddr = stranger4 + ":1"; clientIP(probe) != stranger4 {
		return netip.Addr{}
	}
	if probe.RemoteAddr = "[" + stranger6 + "]:1"; clientIP(probe) != stranger6 {
		return netip.Addr{}
	}
	return client
}

// readsFromTheLeft reports whether the framework takes the first entry, which the client wrote.
func readsFromTheLeft(probe http.Request, clientIP func(*http.Request) string) bool {
	probe.Header = http.Header{forwarding.XForwardedFor: {stranger4 + ", " + unreadable + ", " + unreadable + ", " + unreadable}}
	return clientIP(&probe) == stranger4
}

// isMadeUp reports whether addr is in one of the ranges that the strangers are from.
func isMadeUp(addr netip.Addr) bool {
	b := addr.As16()
	return addr.Is4() && [3]byte(b[12:]) == [3]byte{192, 175, 48} || [6]byte(b[:]) == [6]byte{0x26, 0x20, 0x00, 0x4f, 0x80, 0x00}
}

// tidyHeader returns a header that no framework can misread, which is h itself if that is one already.
// Some read only a header's first line, where a proxy has added its own after the client's. And Gin goes
// on to a header that the client wrote if X-Forwarded-For has a port, or anything else that it cannot parse.
func tidyHeader(h http.Header, hops []netip.Addr) http.Header {
	var room [128]byte
	list := room[:0]
	for i, hop := range slices.Backward(hops) {
		if hop.IsValid() && !isMadeUp(hop) {
			list = hop.AppendTo(list)
		} else {
			list = append(list, unreadable...)
		}
		if i > 0 {
			list = append(list, ", "...)
		}
	}
	tidy := len(hops) == 0 || h[forwarding.XForwardedFor][0] == string(list)
	for _, lines := range h {
		tidy = tidy && len(lines) < 2
	}
	if tidy {
		return h
	}
	copied := make(http.Header, len(h))
	for name, lines := range h {
		copied[name] = lines[max(len(lines)-1, 0):]
	}
	if len(hops) > 0 {
		copied[forwarding.XForwardedFor] = []string{string(list)}
	}
	return copied
}
