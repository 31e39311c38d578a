package adapter

import (
	"maps"
	"net/http"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/forwarding"
	"github.com/sluice/sluice/keyfuncs"
)

// ClientBehind makes a request's ProxiedClient, for a framework that shows which header it reads
// and which proxies it trusts. Each is an address, a CIDR range or "unix", and any other entry
// is left out. The result is nil if the framework reads no header, or trusts nobody or anybody.
func ClientBehind(header string, trusted []string) func(keyfuncs.Request) netip.Addr {
	trusted = slices.DeleteFunc(slices.Clone(trusted), func(entry string) bool {
		_, err := forwarding.ParseRanges([]string{entry})
		return entry != "unix" && (err != nil || !strings.ContainsAny(entry, ".:") || strings.ContainsAny(entry, ", "))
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
// The answer is taken only if the framework would not believe the same headers from a stranger. So clientIP
// is called three times or more, with addresses that are made up.
func AskFramework(r *http.Request, clientIP func(*http.Request) string) netip.Addr {
	hops := forwarding.LastHops(make([]netip.Addr, 0, maxHops), r.Header[forwarding.XForwardedFor])
	probe := new(*r)
	probe.Header = tidyHeader(r.Header, hops)
	client, peer := forwarding.ParseNode(clientIP(probe)), forwarding.Plain(ParsePeer(r.RemoteAddr))
	if client == peer && len(hops) < 2 {
		return netip.Addr{}
	}
	if !answers(probe, stranger4+":1", stranger4, clientIP) || !answers(probe, "["+stranger6+"]:1", stranger6, clientIP) {
		return netip.Addr{}
	}
	if len(hops) > 1 && client != hops[0] {
		// That is right if the entries to its right are trusted. But a function may also read from the left, where the
		// client wrote, whenever the peer is trusted. So the list is walked here, with the framework to say whom it trusts.
		probe.Header = maps.Clone(probe.Header)
		probe.Header[forwarding.XForwardedFor] = []string{stranger4 + ", " + unreadable + ", " + unreadable + ", " + unreadable}
		for i, from := 0, r.RemoteAddr; i < len(hops) && answers(probe, from, stranger4, clientIP); i++ {
			client = tidyHop(hops[i])
			from = netip.AddrPortFrom(client, 1).String()
		}
	}
	if isMadeUp(client) || client == peer {
		return netip.Addr{}
	}
	return client
}

// answers reports whether the framework names the given client, if the probe comes from a peer.
func answers(probe *http.Request, peer, client string, clientIP func(*http.Request) string) bool {
	probe.RemoteAddr = peer
	answer := clientIP(probe)
	return answer == client || forwarding.ParseNode(answer) == forwarding.ParseNode(client)
}

func tidyHop(hop netip.Addr) netip.Addr {
	if !hop.IsValid() || isMadeUp(hop) {
		return netip.MustParseAddr(unreadable)
	}
	return hop
}

// isMadeUp reports whether addr is in the strangers' ranges, which are 192.175.48.0/24 and 2620:4f:8000::/48.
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
		if list = tidyHop(hop).AppendTo(list); i > 0 {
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
