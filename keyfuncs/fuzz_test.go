package keyfuncs_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/keyfuncs"
)

func FuzzXForwardedFor(f *testing.F) {
	fuzzHeader(f, "X-Forwarded-For", func(string) string { return "198.51.100.7, 10.0.0.2" },
		"10.0.0.2,,", "203.0.113.9, 10.0.0.2", `"`, "[::1]:", "1:2:3:4:5:6:7:8:9", "64:ff9b::10.0.0.2", "64:ff9b::1:0:0")
}

func FuzzForwarded(f *testing.F) {
	// A proxy also quotes what the client chose, such as its Host.
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	fuzzHeader(f, "Forwarded", func(sent string) string { return `for="198.51.100.7:80";host="` + quote.Replace(sent) + `"` },
		`for="x`, `\"`, `"`, `\`, `for=1.2.3.4;for="[::]"`, `For="[2001:db8::7]:_p"`, `", for=203.0.113.9`, "for=unknown")
}

func FuzzSingleAddress(f *testing.F) {
	fuzzHeader(f, "X-Real-IP", func(string) string { return "198.51.100.7:80" },
		"203.0.113.9", "203.0.113.9:", "01.2.3.4", "[fe80::1%eth0]:443", "::ffff:192.0.2.1", "[]")
}

// fuzzHeader checks that, whatever a client sent, the hop that a trusted proxy
// appends decides, and that without one the key is still a canonical address.
func fuzzHeader(f *testing.F, header string, hop func(sent string) string, seeds ...string) {
	f.Add("")
	for _, seed := range seeds {
		f.Add(seed)
	}
	key := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"private"}, Header: header})
	f.Fuzz(func(t *testing.T, sent string) {
		line := header + ": " + sent
		require.Equal(t, "198.51.100.7", key(from(proxy, line+", "+hop(sent))))
		require.Equal(t, "198.51.100.7", key(from(proxy, line, header+": "+hop(sent))))
		require.Equal(t, "192.0.2.99", key(from("192.0.2.99:1", line)), "an untrusted peer was believed")

		r := from(proxy, line)
		got := key(r)
		require.Equal(t, key(textless{r}), got, "a key cut from the header differs from a formatted one")
		addr, err := netip.ParseAddr(strings.TrimSuffix(got, "/64"))
		require.NoError(t, err)
		if addr.Is6() {
			// Any host of the /64 will do, but its first address can be a NAT64 one.
			host := addr.As16()
			host[8] = 1
			addr = netip.AddrFrom16(host)
		}
		require.Equal(t, modelKey(addr, 32, 64), got)
	})
}

// The shortcut for IPv4 peers agrees with the general route.
func FuzzPeer(f *testing.F) {
	for _, seed := range []string{"1.2.3.4", "01.2.3.4", "1.2.3.", "1.2.3.4.5", "255.255.255.256", "[::1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
			t.Skip("not the host of a host and port")
		}
		for _, r := range []keyfuncs.Request{from(host), from(host + ":443")} {
			require.Equal(t, keyfuncs.IP()(textless{r}), keyfuncs.IP()(r))
		}
	})
}
