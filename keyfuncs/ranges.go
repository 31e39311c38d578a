package keyfuncs

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// addrSet is a list of address ranges.
type addrSet struct {
	prefixes []netip.Prefix
	unix     bool // peers without an IP address
}

// parseRanges also takes several ranges in one string, as a flag or an
// environment variable would give them.
func parseRanges(ranges []string) (addrSet, error) {
	var set addrSet
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(ranges, " "), ",", " ")) {
		switch strings.ToLower(word) {
		case "private":
			set.add("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
		case "loopback":
			set.add("127.0.0.0/8", "::1/128")
		case "any":
			set.add("0.0.0.0/0", "::/0")
			set.unix = true
		case "unix":
			set.unix = true
		default:
			prefix, err := parsePrefix(word)
			if err != nil {
				return addrSet{}, fmt.Errorf(`sluice: %.80q is not an address, a range like 10.0.0.0/8, "private", "loopback", "unix" or "any"`, word)
			}
			if prefix.Addr().Is4In6() {
				// Read as IPv6, it would take in ::1 and, if short enough, all of NAT64.
				return addrSet{}, fmt.Errorf("sluice: %q is an IPv4-mapped range shorter than /96: write it as IPv4, like 10.0.0.0/8", word)
			}
			set.prefixes = append(set.prefixes, prefix)
		}
	}
	return set, nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = plain(addr)
		return addr.Prefix(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err
}

func (s *addrSet) add(prefixes ...string) {
	for _, p := range prefixes {
		s.prefixes = append(s.prefixes, netip.MustParsePrefix(p))
	}
}

func (s *addrSet) contains(addr netip.Addr) bool {
	if !addr.IsValid() {
		return s.unix
	}
	return slices.ContainsFunc(s.prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (s *addrSet) empty() bool { return len(s.prefixes) == 0 && !s.unix }

// unbounded reports whether s holds every IPv4 or every IPv6 address.
func (s *addrSet) unbounded() bool {
	return slices.ContainsFunc(s.prefixes, func(p netip.Prefix) bool { return p.Bits() == 0 })
}
