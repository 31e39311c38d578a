package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice-replay/internal/replay"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/view"
)

// warnings says what makes the report less than it seems.
func (r *Report) warnings(read Reading) []string {
	list := append([]string{}, read.Warnings...)
	t := r.traffic
	switch {
	case !t.HasPaths && (r.Requests == 0 || len(t.Unmatched) > 0):
		list = append(list, "no line has a path, which --path and --exclude need; in --log-format that is $request or $request_uri")
	case len(t.Unmatched) > 0:
		list = append(list, "no path matches --exclude "+strings.Join(t.Unmatched, " or "))
	}
	if r.Requests == 0 {
		return append(list, "--path and --exclude have left no request")
	}
	if read.ByAddress {
		list = append(list, r.nameWarnings()...)
	}
	const needsList = "X-Forwarded-For with a hop before the peer. The logs of Gin, Echo, Fiber and chi have none: set the framework's own trusted proxies"
	if t.TrustedInVain {
		list = append(list, "each peer counts as a client in spite of --trusted, since no line has "+needsList)
	} else if sign := r.signOfProxies(read.ByAddress); sign != "" && t.ByHops {
		list = append(list, sign+". If these are proxies, check that --trusted has the peer, and that --hops counts every proxy")
	} else if sign != "" {
		list = append(list, sign+". If these are proxies, name them with --trusted, which needs the log to have "+needsList)
	}
	if strays := r.Requests - r.bulk.Requests; strays > 0 {
		example := r.To
		if r.From.Before(r.bulk.From) {
			example = r.From
		}
		list = append(list, fmt.Sprintf("stray times, far from the others, such as %s: %d. They are counted, but left out of the charts",
			example.Format(time.DateTime), strays))
	}
	return append(list, r.coarseTimeWarnings()...)
}

// nameWarnings looks at the clients as they were counted, so that it covers every format.
func (r *Report) nameWarnings() []string {
	sent, example := r.sentBy(func(addr netip.Addr) bool { return !addr.IsValid() })
	if sent == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s of requests are counted against names that are not addresses, such as %.80s. "+
		"If the client is in another field, say which with --log-format, or for JSON with --key-field", percent(sent, r.Requests), example)}
}

// signOfProxies returns why the counted clients look like proxies, or "".
func (r *Report) signOfProxies(byAddress bool) string {
	t := r.traffic
	// Some clients send a forwarded list of their own. If --hops is too low, most requests have one left over.
	usual := r.Requests / 10
	if t.ByHops {
		usual = r.Requests / 2
	}
	if t.Relayed > usual {
		return fmt.Sprintf("%s of requests are counted against clients, such as %.80s, that forwarded them for another address",
			percent(t.Relayed, r.Requests), t.Relay)
	}
	if !byAddress {
		return ""
	}
	nearlyAll, busiest := r.Requests-r.Requests/10, busiestClients(t, 16)
	if most := t.Sent[busiest[0]]; r.Requests >= 10 && most >= nearlyAll {
		return fmt.Sprintf("%s of requests come from one address, %.80s", percent(most, r.Requests), t.Clients[busiest[0]])
	}
	sentByLocal, local := r.sentBy(func(addr netip.Addr) bool { return addr.IsValid() && !view.IsPublic(addr) })
	if sentByLocal > r.Requests/2 {
		return fmt.Sprintf("%s of requests come from private addresses, such as %s", percent(sentByLocal, r.Requests), local)
	}
	sent := 0
	for _, id := range busiest {
		sent += t.Sent[id]
	}
	if sent < nearlyAll {
		return ""
	}
	few := fmt.Sprintf("%s of requests come from a few addresses, such as %s", percent(sent, r.Requests), t.Clients[busiest[0]])
	switch agents := len(t.Habits(busiest[:1])[busiest[0]].Agents); {
	case agents >= 10:
		return fmt.Sprintf("%s, which has %d user agents", few, agents)
	case agents == 0 && r.Requests >= 100: // the log cannot tell one client from many
		return few
	}
	return ""
}

// sentBy returns how many requests came from clients of one kind, and the busiest of those.
// A client that is no address has the zero one.
func (r *Report) sentBy(isOfKind func(netip.Addr) bool) (sent int, busiest string) {
	most := 0
	for id, client := range r.traffic.Clients {
		if addr, _ := accesslog.Address(strings.TrimSuffix(client, "/64")); isOfKind(addr) {
			n := r.traffic.Sent[id]
			if sent += n; n > most || n == most && client < busiest {
				most, busiest = n, client
			}
		}
	}
	return sent, busiest
}

// busiestClients returns up to n, the busiest first, and equals in the order of their keys.
func busiestClients(t *replay.Traffic, n int) (ids []uint32) {
	order := func(a, b uint32) int {
		if t.Sent[a] != t.Sent[b] {
			return cmp.Compare(t.Sent[b], t.Sent[a])
		}
		return cmp.Compare(t.Clients[a], t.Clients[b])
	}
	for id := range uint32(len(t.Sent)) {
		if at, _ := slices.BinarySearchFunc(ids, id, order); at < n {
			ids = slices.Insert(ids[:min(len(ids), n-1)], at, id)
		}
	}
	return ids
}

func (r *Report) coarseTimeWarnings() (list []string) {
	whole := 0
	for _, req := range r.traffic.Requests {
		if req.UnixMicro()%1e6 == 0 {
			whole++
		}
	}
	if whole <= r.Requests/2 {
		return nil
	}
	const coarse = "the log's timestamps are whole seconds, so a second's requests seem to arrive together"
	for _, l := range r.Limits {
		if needsFinerTime(l.candidate) {
			list = append(list, fmt.Sprintf("the result for %q is unreliable: %s", l.Limit, coarse))
		}
	}
	if len(r.Peaks) > 0 {
		list = append(list, "the figures per second are unreliable: "+coarse)
	}
	return list
}

// needsFinerTime reports whether being a second off is a tenth of what c goes
// by, or more.
func needsFinerTime(c replay.Candidate) bool {
	if c.Period == 0 {
		return false
	}
	unit := c.Period.Seconds() / float64(c.N)
	return c.Period <= time.Second || c.Period.Seconds()*float64(c.Capacity) < 10*float64(c.N) || c.Kind == core.KindLeaky && unit < 1
}
