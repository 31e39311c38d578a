package keyfuncs

import (
	"net/netip"

	"github.com/sluice/sluice/internal/forwarding"
	"github.com/sluice/sluice/internal/view"
)

// unixKey stands for every peer that has no IP address.
const unixKey = "unix"

// IP keys by the client's address. That is the connection's peer, unless Gin, Echo or Fiber has been
// told to trust that peer as a proxy: then it is the address that the proxy reports. A framework that
// would believe anybody's header is not followed. On net/http, name the proxies with [ClientIP].
//
// An IPv6 client is keyed by its /64, since it can use any address in that. All peers
// without an IP address, as on a Unix socket, share the key "unix".
func IP() Func { return ipKey }

func ipKey(r Request) string {
	if native, ok := r.(view.HTTP); ok {
		if host, ok := cutIPv4(native.R.RemoteAddr); ok {
			return host
		}
	}
	client := r.ProxiedClient()
	if !client.IsValid() {
		client = r.Peer()
	}
	return mask{v4: 32, v6: 64}.key(client)
}

// cutIPv4 returns the host of "198.51.100.7:443", whose port may be absent, if
// it is spelled as its key would be. This spares most requests a parse, a
// format and an allocation.
func cutIPv4(hostPort string) (host string, ok bool) {
	i := 0
	for field := range 4 {
		start, octet := i, uint(0)
		for ; i < len(hostPort) && hostPort[i]-'0' <= 9; i++ {
			octet = octet*10 + uint(hostPort[i]-'0')
		}
		if digits := i - start; digits == 0 || digits > 3 || octet > 255 || digits > 1 && hostPort[start] == '0' {
			return "", false
		}
		if field == 3 || i == len(hostPort) || hostPort[i] != '.' {
			return hostPort[:i], field == 3 && (i == len(hostPort) || hostPort[i] == ':')
		}
		i++
	}
	return "", false
}

// mask is how many leading bits of an address tell clients apart.
type mask struct{ v4, v6 int }

func (m mask) key(addr netip.Addr) string {
	if !addr.IsValid() {
		return unixKey
	}
	if addr.Is4() && m.v4 == 32 { // the common case needs none of the rest
		return addr.String()
	}
	addr = unwrap(addr)
	bits := m.v6
	if addr.Is4() {
		bits = m.v4
	}
	if bits == addr.BitLen() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, bits).Masked().String()
}

// unwrap also undoes NAT64, whose clients would otherwise all share one /64.
func unwrap(addr netip.Addr) netip.Addr {
	if b := addr.As16(); [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return forwarding.Plain(addr)
}
