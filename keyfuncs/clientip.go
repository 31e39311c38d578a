package keyfuncs

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/textproto"
	"strings"

	"github.com/sluice/sluice/internal/forwarding"
	"github.com/sluice/sluice/internal/view"
)

const asPeer = "peer" // stands for the text of the peer's address

// IPConfig describes the proxies in front of a service. The zero value
// believes no header, and so counts by the peer whatever the framework trusts.
type IPConfig struct {
	// Trusted lists the proxies: addresses, CIDR ranges, "private" (which
	// excludes loopback), "loopback", "unix", or "any". "any" needs Hops or a
	// single-address Header, and a service that only the proxy can reach.
	Trusted []string

	// Hops says that, behind a trusted peer, the client is this many entries
	// from the right. By default it is the first that is not trusted.
	Hops int

	// Header is what the proxies write: "X-Forwarded-For" (the default),
	// "Forwarded", or one that holds a single address, like "CF-Connecting-IP".
	Header string

	// IPv4Bits and IPv6Bits are the prefix lengths that clients are grouped
	// by. The defaults are 32 and 64.
	IPv4Bits, IPv6Bits int
}

// ClientIP keys by the client's address as trusted proxies report it. It goes by
// cfg alone, and not by the framework's settings.
//
// The header is read only when the peer is trusted, across all its lines and
// from the right, so that nothing a client sends is believed. If the entry
// found is no address, or there are fewer than Hops, the key is the peer's.
func ClientIP(cfg IPConfig) (Func, error) {
	p, err := newProxies(cfg)
	if err != nil {
		return nil, err
	}
	return func(r Request) string {
		addr, text, _ := p.client(r)
		// A key that is cut from net/http's own strings spares an allocation. Another
		// server's may be reused.
		if native, ok := r.(view.HTTP); ok && addr.Is4() && p.mask.v4 == 32 {
			if text == asPeer {
				text = native.R.RemoteAddr
			}
			if host, ok := cutIPv4(text); ok {
				return host
			}
		}
		return p.mask.key(addr)
	}, nil
}

// MustClientIP is [ClientIP] for a configuration in the source: it panics on an error.
func MustClientIP(cfg IPConfig) Func {
	key, err := ClientIP(cfg)
	if err != nil {
		panic(err)
	}
	return key
}

// ClientIn returns a test, for an allow-list, of whether the client's whole
// address lies in one of ranges, which are written like [IPConfig.Trusted]. The
// test is false where a trusted proxy names no client. A NAT64 address also
// counts as the IPv4 address inside it, if that is a public one.
func ClientIn(cfg IPConfig, ranges ...string) (func(Request) bool, error) {
	p, err := newProxies(cfg)
	if err != nil {
		return nil, err
	}
	allowed, err := forwarding.ParseRanges(ranges)
	if err != nil {
		return nil, err
	}
	return func(r Request) bool {
		addr, _, found := p.client(r)
		// Whatever is private behind a translator is private to another network.
		inner := unwrap(addr)
		return found && (allowed.Contains(addr) || inner != addr && view.IsPublic(inner) && allowed.Contains(inner))
	}, nil
}

// proxies is a valid IPConfig.
type proxies struct {
	forwarding.Proxies
	mask mask
}

func newProxies(cfg IPConfig) (*proxies, error) {
	trusted, err := forwarding.ParseRanges(cfg.Trusted)
	if err != nil {
		return nil, err
	}
	header := textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(cfg.Header))
	p := &proxies{
		Proxies: forwarding.Proxies{Trusted: trusted, Hops: cfg.Hops, Header: cmp.Or(header, forwarding.XForwardedFor)},
		mask:    mask{cmp.Or(cfg.IPv4Bits, 32), cmp.Or(cfg.IPv6Bits, 64)},
	}
	if p.Header != forwarding.XForwardedFor && p.Header != forwarding.Forwarded {
		p.Hops = cmp.Or(p.Hops, 1)
	}
	switch {
	case cfg.Hops < 0:
		return nil, fmt.Errorf("sluice: IPConfig.Hops is %d, but cannot be negative", cfg.Hops)
	case cfg.IPv4Bits < 0 || cfg.IPv4Bits > 32:
		return nil, fmt.Errorf("sluice: IPConfig.IPv4Bits is %d, but must be from 1 to 32", cfg.IPv4Bits)
	case cfg.IPv6Bits < 0 || cfg.IPv6Bits > 128:
		return nil, fmt.Errorf("sluice: IPConfig.IPv6Bits is %d, but must be from 1 to 128", cfg.IPv6Bits)
	case !isToken(p.Header):
		return nil, fmt.Errorf("sluice: IPConfig.Header %q is not a header's name", cfg.Header)
	case trusted.Empty() && (cfg.Hops != 0 || header != ""):
		return nil, errors.New("sluice: IPConfig.Hops and Header need Trusted: list the proxies whose header is to be believed")
	case trusted.Unbounded() && p.Hops == 0:
		return nil, errors.New(`sluice: trusting "any" address would let clients choose their key: ` +
			"set IPConfig.Hops or a single-address Header, or list the proxies")
	}
	return p, nil
}

// client returns the client's address, or the peer's and false where a trusted
// proxy names no client. The text is the header's entry for the client. It is asPeer if
// the client is the peer, and empty if the key must be built from the address. Trust is
// tested before NAT64 is undone, so that no outsider passes for a proxy.
func (p *proxies) client(r Request) (client netip.Addr, text string, found bool) {
	peer := forwarding.Plain(r.Peer())
	if !p.Trusted.Contains(peer) {
		return peer, asPeer, true
	}
	if client, text = p.Client(r.HeaderLines(p.Header)); !client.IsValid() {
		return peer, asPeer, false
	}
	return client, text, true
}

// isToken reports whether name can be a header's (RFC 9110, section 5.6.2).
func isToken(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}
