package replay

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/cmd/sluice-replay/internal/accesslog"
	"github.com/sluice/sluice/keyfuncs"
)

// Collector gathers traffic from a log's entries.
type Collector struct {
	traffic  Traffic
	filter   Filter
	clientIP keyfuncs.Func
	trusts   bool
	ids      map[string]uint32 // by key
	relayed  []int             // by client, up to the last that has any: requests that it forwarded for another
	request  loggedRequest

	pending, spare batch
	flushing       sync.WaitGroup
}

// NewCollector returns an error if proxies is not valid.
func NewCollector(filter Filter, proxies keyfuncs.IPConfig) (*Collector, error) {
	clientIP, err := keyfuncs.ClientIP(proxies)
	return &Collector{
		traffic: Traffic{
			Unmatched: slices.Clone(filter.Exclude), TrustedInVain: len(proxies.Trusted) > 0, ByHops: proxies.Hops > 0,
			paths: newPaths(), agents: newAgents(),
		},
		filter: filter, clientIP: clientIP, trusts: len(proxies.Trusted) > 0, ids: map[string]uint32{},
	}, err
}

// Add takes one entry, or says why it cannot.
func (c *Collector) Add(e *accesslog.Entry) error {
	if e.Time.Unix() < 0 || e.Time.Unix() > math.MaxUint32 {
		return errors.New("its time is not from 1970 to 2105")
	}
	key, hops, err := c.keyOf(e)
	if err != nil {
		return err
	}
	t, path := &c.traffic, pathOf(e.Target)
	t.HasPaths, t.TrustedInVain = t.HasPaths || path != "", t.TrustedInVain && hops == ""
	if !c.filter.includes(e.Target, path) {
		return nil
	}
	if c.filter.excludes(path, &t.Unmatched) {
		t.Excluded++
		return nil
	}

	origin, _, _ := strings.Cut(hops, ",")
	isRelayed := origin != "" && origin != key && c.isOtherAddress(strings.TrimSpace(origin), key)
	request := Request{second: uint32(e.Time.Unix()), rest: uint32(e.Time.Nanosecond()/1000) | assetOf(path)<<microBits}
	if c.pending.add(request, isRelayed, key, path, e.Agent); c.pending.isFull() {
		c.flush()
	}
	return nil
}

// flush adds the pending lines to the traffic. Looking up their texts takes as long as
// parsing them did, so it goes on beside the parsing of the next batch.
func (c *Collector) flush() {
	c.flushing.Wait()
	t, full := &c.traffic, c.pending
	c.pending, c.spare = c.spare.emptied(), full
	c.flushing.Go(func() {
		chunk := make([]line, len(full.lines))
		for i, l := range full.lines {
			chunk[i] = line{Request: l.Request, path: t.paths.add(full.text[l.path:l.agent]), agent: t.agents.add(full.text[l.agent:l.end])}
		}
		// In a loop of their own, these lookups can wait for memory at the same time.
		for i, l := range full.lines {
			chunk[i].Client = c.count(full.text[l.key:l.path], l.isRelayed)
		}
		t.lines = append(t.lines, chunk)
	})
}

// count notes one request from a client, and returns the client's number.
func (c *Collector) count(key []byte, isRelayed bool) uint32 {
	t := &c.traffic
	id, known := c.ids[string(key)]
	if !known {
		id = uint32(len(t.Clients))
		t.Clients, t.Sent = append(t.Clients, string(key)), append(t.Sent, 0)
		c.ids[t.Clients[id]] = id
	}
	t.Sent[id]++
	if isRelayed {
		for len(c.relayed) <= int(id) {
			c.relayed = append(c.relayed, 0)
		}
		c.relayed[id]++
	}
	return id
}

// Traffic returns all that was added. The collector cannot be used afterwards.
func (c *Collector) Traffic() *Traffic {
	c.flush()
	c.flushing.Wait()
	t, most := &c.traffic, 0
	for id, n := range c.relayed {
		if t.Relayed += n; n > most || n == most && t.Clients[id] < t.Relay {
			most, t.Relay = n, t.Clients[id]
		}
	}
	c.ids, c.relayed, c.pending, c.spare = nil, nil, batch{}, batch{}
	t.sort()
	return t
}

// keyOf returns whom a request is counted against, and the list of hops that it came by.
func (c *Collector) keyOf(e *accesslog.Entry) (key, hops string, err error) {
	peer, hops := e.Peer, e.Forwarded
	switch last := strings.LastIndexByte(e.Key, ','); {
	case c.trusts && peer != "" && (e.Key == peer || e.Key == hops):
		// A field that is only a part of the route must not hide the rest of it.
	case e.Key != "" && last >= 0 && c.trusts: // the field is a forwarded list
		peer, hops = strings.TrimSpace(e.Key[last+1:]), e.Key[:last]
	case e.Key != "":
		peer, hops = e.Key, e.Key[:max(last, 0)]
	case e.Client != "" && (!c.trusts || peer == ""):
		// A server may have taken its client from a header, which can say anything.
		if addr, isAddress := accesslog.Address(e.Client); isAddress {
			return c.keyFor(addr, hops), hops, nil
		}
		peer = cmp.Or(peer, e.Client)
	}
	switch addr, isAddress := accesslog.Address(peer); {
	case isAddress || peer == "unix:" || peer == "@":
		return c.keyFor(addr, hops), hops, nil
	case e.Key != "":
		return e.Key, hops, nil
	case accesslog.IsHostName(peer): // as a server that looks up names logs them
		return strings.ToLower(peer), hops, nil
	case peer == "":
		return "", "", errors.New("it names no client: have the server log its peer, which in Envoy is %DOWNSTREAM_REMOTE_ADDRESS%")
	}
	return "", "", accesslog.ErrNotAddress
}

// keyFor asks the key function that middleware uses.
func (c *Collector) keyFor(peer netip.Addr, hops string) string {
	c.request.peer, c.request.lines = peer, [1]string{hops}
	return c.clientIP(&c.request)
}

func (c *Collector) isOtherAddress(text, key string) bool {
	addr, isAddress := accesslog.Address(text)
	return isAddress && c.keyFor(addr, "") != key
}

// loggedRequest has only a peer and an X-Forwarded-For header.
type loggedRequest struct {
	adapter.RequestBase
	peer  netip.Addr
	lines [1]string
}

func (r *loggedRequest) Peer() netip.Addr            { return r.peer }
func (r *loggedRequest) Header(string) string        { return r.lines[0] }
func (r *loggedRequest) HeaderLines(string) []string { return r.lines[:] }
