package accesslog

import (
	"cmp"
	"strings"
)

// setRoute fills in Peer, Forwarded and Client. Servers log the same route in different
// pieces, and --hops is right only if each hop is in it exactly once.
func (e *Entry) setRoute(found *values) {
	e.Peer, e.Forwarded, e.Client = found[peer], found[forwarded], found[client]
	switch {
	case found[peerWithPort] != "": // an IPv6 address is not bracketed there
		e.Peer = found[peerWithPort][:max(strings.LastIndexByte(found[peerWithPort], ':'), 0)]
	case found[connection] != "":
		e.routeOfTraefik(found[connection])
	case found[downstream] != "" && e.Peer == "":
		e.routeOfEnvoy(found[downstream])
	}
	// Where there is only a list of hops, the last of them is the one that the server spoke to.
	if e.Peer == "" || strings.Contains(e.Peer, ",") {
		e.Forwarded, e.Peer = cutLastHop(cmp.Or(e.Peer, e.Forwarded))
	}
}

// routeOfTraefik takes ClientAddr, which is the peer. e.Peer holds ClientHost, which is the
// peer too, or else the whole forwarded list if the request came with one.
func (e *Entry) routeOfTraefik(clientAddr string) {
	if !isAddress(clientAddr) || sameAddress(e.Peer, clientAddr) {
		return
	}
	_, e.Client = cutLastHop(e.Peer)
	e.Peer, e.Forwarded = clientAddr, cmp.Or(e.Peer, e.Forwarded)
}

// routeOfEnvoy takes Envoy's downstream address. That is the peer, which a gateway has
// also added to the list by the time that it logs. With the port 0, it is instead the
// entry that Envoy picked from the list.
func (e *Entry) routeOfEnvoy(address string) {
	earlier, last := cutLastHop(e.Forwarded)
	switch {
	case !isAddress(address) && last != "": // a format of the user's own has something else there
	case sameAddress(last, address):
		e.Peer, e.Forwarded = address, earlier
	case isAddress(last) && strings.HasSuffix(address, ":0"):
		e.Client = address
	default:
		e.Peer = address
	}
}

func cutLastHop(list string) (earlier, last string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], strings.TrimSpace(list[comma+1:])
}

func sameAddress(a, b string) bool {
	if a == "" || strings.Contains(a, ",") { // a parser's error is slow to make
		return false
	}
	first, ok := Address(a)
	second, _ := Address(b)
	return ok && first == second
}
