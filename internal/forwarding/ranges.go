package forwarding

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Ranges is a list of address ranges.
type Ranges struct {
	prefixes []netip.Prefix
	unix     bool // peers without an IP address
}

// ParseRanges also takes several ranges in one string, as a flag or an
// environment variable would give them.
func ParseRanges(ranges []string) (Ranges, error) {
	var set Ranges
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
				return Ranges{}, fmt.Errorf(`sluice: %.80q is not an address, a range like 10.0.0.0/8, "private", "loopback", "unix" or "any"`, word)
			}
			if prefix.Addr().Is4In6() {
				// Read as IPv6, it would take in ::1 and, if short enough, all of NAT64.
				return Ranges{}, fmt.Errorf("sluice: %q is an IPv4-mapped range shorter than /96: write it as IPv4, like 10.0.0.0/8", word)
			}
			set.prefixes = append(set.prefixes, prefix)
		}
	}
	return set, nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = Plain(addr)
		return addr.Prefix(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err
}

func (s *Ranges) add(prefixes ...string) {
	for _, p := range prefixes {
		s.prefixes = append(s.prefixes, netip.MustParsePrefix(p))
	}
}

// Contains takes the zero Addr for a peer without an IP address.
func (s *Ranges) Contains(addr netip.Addr) bool {
	if !addr.IsValid() {
		return s.unix
	}
	return slices.ContainsFunc(s.prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Empty reports whether s holds nothing.
func (s *Ranges) Empty() bool { return len(s.prefixes) == 0 && !s.unix }

// Unbounded reports whether s holds every IPv4 or every IPv6 address.
func (s *Ranges) Unbounded() bool {
	return slices.ContainsFunc(s.prefixes, func(p netip.Prefix) bool { return p.Bits() == 0 })
}

// Plain drops what only spells an address differently.
func Plain(addr netip.Addr) netip.Addr { return addr.WithZone("").Unmap() }
