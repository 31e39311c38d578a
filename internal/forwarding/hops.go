package forwarding

import (
	"net/netip"
	"strings"
)

// hopList reads a forwarding header from the right. What proxies appended is
// thus read first, and whatever a client put to the left of it, however long or
// malformed, is never looked at.
type hopList struct {
	lines     []string
	rest      string // of the line being read
	forwarded bool   // the syntax of RFC 7239, and not a list of addresses
}

// pop returns the next hop's node, which may be no address. As in any HTTP
// list, empty elements do not count.
func (l *hopList) pop() (node string, ok bool) {
	for node == "" {
		if l.rest == "" {
			last := len(l.lines) - 1
			if last < 0 {
				return "", false
			}
			l.lines, l.rest = l.lines[:last], l.lines[last]
		}
		l.rest, node = cutLast(l.rest, ',', l.forwarded)
	}
	if l.forwarded {
		node = forNode(node)
	}
	return node, true
}

// cutLast cuts s at its last sep, outside quoted strings if s has them.
func cutLast(s string, sep byte, quoting bool) (rest, last string) {
	quoted := false
	for i := len(s) - 1; i >= 0; i-- {
		switch {
		case s[i] == sep && !quoted:
			return s[:i], strings.TrimSpace(s[i+1:])
		case s[i] == '"' && quoting:
			// Inside a string only an escaped quote can follow a backslash.
			escaped := quoted && i > 0 && s[i-1] == '\\'
			quoted = escaped || !quoted
		}
	}
	return "", strings.TrimSpace(s)
}

// forNode is the value of an element's only "for" pair, or "".
func forNode(element string) (node string) {
	found := false
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';', true)
		name, value, _ := strings.Cut(pair, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "for") {
			continue
		}
		if found {
			return ""
		}
		found, node = true, strings.TrimSpace(value)
	}
	if len(node) >= 2 && node[0] == '"' && node[len(node)-1] == '"' {
		return strings.ReplaceAll(node[1:len(node)-1], `\`, "")
	}
	return node
}

// ParseNode reads an address with or without brackets and a port. Anything
// else gives the zero Addr.
func ParseNode(node string) netip.Addr {
	if !strings.ContainsRune(node, ':') && !strings.HasPrefix(node, "[") { // Most are a plain IPv4 address.
		addr, _ := netip.ParseAddr(node)
		return addr
	}
	// Eight colons are a whole IPv6 address and a port, which some proxies do not bracket.
	if colons := strings.Count(node, ":"); colons == 1 || strings.Contains(node, "]:") || colons == 8 && !strings.Contains(node, "::") {
		i := strings.LastIndexByte(node, ':')
		if !isPort(node[i+1:]) {
			return netip.Addr{}
		}
		node = node[:i]
	}
	if len(node) >= 2 && node[0] == '[' && node[len(node)-1] == ']' {
		node = node[1 : len(node)-1]
	}
	addr, _ := netip.ParseAddr(node)
	return Plain(addr)
}

// isPort also takes the obfuscated ports of RFC 7239.
func isPort(s string) bool {
	return s != "" && (s[0] == '_' || len(s) <= 5 && strings.Trim(s, "0123456789") == "")
}
