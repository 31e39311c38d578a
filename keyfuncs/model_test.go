package keyfuncs_test

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/keyfuncs"
)

// TestMain seeds the property tests. The command line overrides it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// The model is given the chain as addresses, so it shares no parser with the
// package. The zero Addr is a Unix socket as a peer, and junk as an entry.
func modelClient(trusted []string, hops int, peer netip.Addr, chain []netip.Addr) (client netip.Addr, found bool) {
	trusts := func(addr netip.Addr) bool {
		return slices.ContainsFunc(trusted, func(r string) bool { return netip.MustParsePrefix(r).Contains(addr) })
	}
	if !trusts(peer) {
		return peer, true
	}
	at := len(chain) - hops
	if hops == 0 {
		for i, addr := range chain {
			if i == 0 || !trusts(addr) {
				at = i
			}
		}
	}
	if at < 0 || at >= len(chain) || !chain[at].IsValid() {
		return peer, false
	}
	return chain[at], true
}

func modelKey(addr netip.Addr, v4Bits, v6Bits int) string {
	if !addr.IsValid() {
		return "unix"
	}
	addr = addr.WithZone("").Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) {
		addr, _ = netip.AddrFromSlice(addr.AsSlice()[12:])
	}
	bits := v6Bits
	if addr.Is4() {
		bits = v4Bits
	}
	prefix, _ := addr.Prefix(bits)
	return strings.TrimSuffix(prefix.String(), fmt.Sprint("/", addr.BitLen()))
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawAddr(t *rapid.T) netip.Addr {
	format := pick(t, "network", "10.0.0.%d", "10.9.%d.1", "fd00::%x", "198.51.100.%d",
		"2001:db8:%x:2::9", "64:ff9b::10.0.0.%d", "64:ff9b::192.0.2.%d", "")
	if format == "" {
		return netip.Addr{}
	}
	return netip.MustParseAddr(fmt.Sprintf(format, rapid.Byte().Draw(t, "host")))
}

// spell writes addr in one of the ways that proxies do.
func spell(t *rapid.T, addr netip.Addr) string {
	s := addr.String()
	switch {
	case addr.Is4():
		return pick(t, "v4", s, s+":50001", "::ffff:"+s, "[::FFFF:"+s+"]:80")
	case addr.Is6():
		return pick(t, "v6", s, strings.ToUpper(s), "["+s+"]", "["+s+"]:443", s+"%eth0", addr.StringExpanded()+":443")
	}
	return pick(t, "junk", "unknown", "_hidden", "198.51.100", "010.0.0.1", "10.0.0.1:http", "[::1")
}

func drawLines(t *rapid.T, header string, chain []netip.Addr) []string {
	lines := []string{header + ": "}
	for _, addr := range chain {
		entry := spell(t, addr)
		if header == "Forwarded" {
			entry = fmt.Sprintf(pick(t, "element", `for=%q`, `by=_a; FOR=%q`, `for=%q;host="a\", for=203.0.113.9;\\"`), entry)
		}
		lines[len(lines)-1] += entry
		if separator := pick(t, "separator", ", ", ",", " ,\t", ",,", ""); separator != "" {
			lines[len(lines)-1] += separator
		} else {
			lines = append(lines, header+": ")
		}
	}
	return lines
}

func TestClientAgreesWithTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := keyfuncs.IPConfig{
			Trusted: pick(t, "trusted", []string{"10.0.0.0/8", "fc00::/7"}, []string{"10.0.0.0/25"},
				[]string{"10.0.0.0/8", "2001:db8::/40", "198.51.100.0/24"}),
			Hops:     pick(t, "hops", 0, 0, 1, 2, 3),
			Header:   pick(t, "header", "X-Forwarded-For", "Forwarded", "X-Real-IP"),
			IPv4Bits: pick(t, "v4 bits", 0, 32, 24, 1),
			IPv6Bits: pick(t, "v6 bits", 0, 128, 48, 32),
		}
		peer, remoteAddr := drawAddr(t), "@"
		if peer.IsValid() {
			remoteAddr = netip.AddrPortFrom(peer, 4000).String()
		}
		chain := rapid.SliceOfN(rapid.Custom(drawAddr), 0, 5).Draw(t, "chain")
		r := from(remoteAddr, drawLines(t, cfg.Header, chain)...)

		hops := cfg.Hops
		if cfg.Header == "X-Real-IP" {
			hops = max(hops, 1)
		}
		client, found := modelClient(cfg.Trusted, hops, peer, chain)
		require.Equal(t, modelKey(client, cmp.Or(cfg.IPv4Bits, 32), cmp.Or(cfg.IPv6Bits, 64)), keyfuncs.MustClientIP(cfg)(r))
		require.Equal(t, modelKey(peer, 32, 64), keyfuncs.IP()(r))

		allowed := netip.MustParsePrefix(pick(t, "allowed", "10.0.0.0/8", "198.51.100.0/28", "2001:db8:1::/48"))
		in, err := keyfuncs.ClientIn(cfg, allowed.String())
		require.NoError(t, err)
		require.Equal(t, found && allowed.Contains(client), in(r))
	})
}

func TestDifferentPartsNeverShareAKey(t *testing.T) {
	r := from(proxy)
	// Every string of up to three of the characters that mean something in a key.
	parts := []string{""}
	for i := 0; len(parts[i]) < 3; i++ {
		for _, c := range `|\~2:` {
			parts = append(parts, parts[i]+string(c))
		}
	}
	joined, first := map[string]bool{}, map[string]bool{}
	parts = parts[1:]
	for _, a := range parts {
		first[keyfuncs.FirstOf(is(a), is("x"))(r)] = true
		first[keyfuncs.FirstOf(is("~2:"+a+"x"))(r)] = true
		first[keyfuncs.FirstOf(is(""), is(a+"x"))(r)] = true
		for _, b := range parts {
			joined[keyfuncs.Join(is(a), is(b))(r)] = true
		}
	}
	require.Equal(t, 3*len(parts), len(first))           //nolint:testifylint // Len would print every key
	require.Equal(t, len(parts)*len(parts), len(joined)) //nolint:testifylint // likewise
}
