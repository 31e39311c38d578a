package keyfuncs_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

const proxy = "10.0.0.1:4000"

// from is a request from peer with header lines such as "Name: value".
func from(peer string, lines ...string) keyfuncs.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return nethttp.Request(r)
}

func trusting(ranges ...string) keyfuncs.IPConfig { return keyfuncs.IPConfig{Trusted: ranges} }

func TestIP(t *testing.T) {
	for peer, want := range map[string]string{
		"198.51.100.7:443":         "198.51.100.7",
		"198.51.100.7":             "198.51.100.7",
		"0.0.0.0:0":                "0.0.0.0",
		"[2001:db8:1:2:3::4]:443":  "2001:db8:1:2::/64",
		"2001:DB8:1:2::9":          "2001:db8:1:2::/64",
		"[fe80::1%eth0]:443":       "fe80::/64",
		"[::ffff:192.0.2.1]:443":   "192.0.2.1",
		"[64:ff9b::192.0.2.2]:443": "192.0.2.2",
		"198.51.100.256:443":       "unix",
		"198.051.100.7:443":        "unix",
		"198.51.100:443":           "unix",
		"198.51.100.7.8:443":       "unix",
		"198..100.7:443":           "unix",
		"@":                        "unix",
		"":                         "unix",
	} {
		r := from(peer, "X-Forwarded-For: 203.0.113.9", "X-Real-IP: 203.0.113.9")
		assert.Equal(t, want, keyfuncs.IP()(r), "peer %q", peer)
		assert.Equal(t, want, keyfuncs.IP()(textless{r}), "peer %q, not as text", peer)
	}
}

func TestIPv4KeysAllocateNothing(t *testing.T) {
	behind := keyfuncs.MustClientIP(trusting("private"))
	forwarded := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"private"}, Header: "Forwarded"})
	for name, c := range map[string]struct {
		key keyfuncs.Func
		r   keyfuncs.Request
	}{
		"peer":                {keyfuncs.IP(), from("198.51.100.7:443")},
		"peer without a port": {keyfuncs.IP(), from("198.51.100.7")},
		"untrusted peer":      {behind, from("198.51.100.7:443")},
		"two proxies":         {behind, from(proxy, "X-Forwarded-For: 198.51.100.7:50001, 10.0.0.2")},
		"Forwarded":           {forwarded, from(proxy, `Forwarded: for="198.51.100.7:80";proto=https`)},
	} {
		assert.Equal(t, "198.51.100.7", c.key(c.r), name)
		assert.Zero(t, testing.AllocsPerRun(100, func() { c.key(c.r) }), name)
	}
}

// textless is not net/http's own request, so nothing is known of its buffers.
type textless struct{ keyfuncs.Request }

func TestAKeyIsCopiedOutOfALineThatMustNotBeKept(t *testing.T) {
	key := keyfuncs.MustClientIP(trusting("private"))
	for name, r := range map[string]keyfuncs.Request{
		"the client padded it": from(proxy, "X-Forwarded-For: padding, 198.51.100.7"),
		"its buffer is reused": textless{from(proxy, "X-Forwarded-For: 198.51.100.7")},
	} {
		assert.Equal(t, "198.51.100.7", key(r), name)
		assert.NotZero(t, testing.AllocsPerRun(100, func() { key(r) }), name)
	}
}

func TestXForwardedFor(t *testing.T) {
	key := keyfuncs.MustClientIP(trusting("private"))
	for value, want := range map[string]string{
		"198.51.100.7":                           "198.51.100.7",
		"198.51.100.7:50002":                     "198.51.100.7",
		"198.51.100.7:50001":                     "198.51.100.7",
		"[2001:db8::1]":                          "2001:db8::/64",
		"[2001:db8::1]:443":                      "2001:db8::/64",
		"2001:DB8::B":                            "2001:db8::/64",
		"2001:db8:0:0:1:2:3:4:50001":             "2001:db8::/64",
		"::ffff:192.0.2.1":                       "192.0.2.1",
		"64:ff9b::192.0.2.2":                     "192.0.2.2",
		"203.0.113.9, 198.51.100.7":              "198.51.100.7",
		"203.0.113.9,\t198.51.100.7 , 10.0.0.2,": "198.51.100.7",
		`"junk, 198.51.100.7`:                    "198.51.100.7",
		"203.0.113.9, 64:ff9b::10.0.0.2":         "10.0.0.2", // is not a trusted proxy
		"203.0.113.9, 127.0.0.1":                 "127.0.0.1",
		"10.0.0.3, ::ffff:10.0.0.2":              "10.0.0.3",
		"203.0.113.9, unknown":                   "10.0.0.1",
		"203.0.113.9, unknown, 10.0.0.2":         "10.0.0.1",
		"198.51.100.7:http":                      "10.0.0.1",
		"":                                       "10.0.0.1",

		strings.Repeat("203.0.113.9, ", 80_000) + "198.51.100.7": "198.51.100.7",
	} {
		line := "X-Forwarded-For: " + value
		assert.Equal(t, want, key(from(proxy, line)), "%.80q", value)
		assert.Equal(t, "192.0.2.99", key(from("192.0.2.99:1", line)), "an untrusted peer was believed")
	}
	assert.Equal(t, "198.51.100.7", key(from(proxy,
		"X-Forwarded-For: 203.0.113.9", "X-Forwarded-For: 198.51.100.7", "X-Forwarded-For: ", "X-Forwarded-For: 10.0.0.2")))
}

func TestForwarded(t *testing.T) {
	key := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"private"}, Header: "forwarded"})
	for value, want := range map[string]string{
		`for=198.51.100.7`:                            "198.51.100.7",
		`proto=https; FOR="198.51.100.7:_p";by=_a`:    "198.51.100.7",
		`for="x, for="[2001:db8::7]:4000"`:            "2001:db8::/64",
		`for=198.51.100.7, for=10.0.0.2`:              "198.51.100.7",
		`for=198.51.100.7;host="a, for=203.0.113.9"`:  "198.51.100.7",
		`for=198.51.100.7;host="a\";for=203.0.113.9"`: "198.51.100.7",
		`for=203.0.113.9, for=198.51.100.7;host="\\"`: "198.51.100.7",
		`for=203.0.113.9, proto=https`:                "10.0.0.1",
		`for=203.0.113.9, for=_hidden`:                "10.0.0.1",
		`for=203.0.113.9;for=198.51.100.7`:            "10.0.0.1",
	} {
		assert.Equal(t, want, key(from(proxy, "Forwarded: "+value, "X-Forwarded-For: 192.0.2.1")), value)
	}
}

func TestIPConfig(t *testing.T) {
	type config = keyfuncs.IPConfig
	const chain = "X-Forwarded-For: 203.0.113.9, 198.51.100.7, 192.0.2.50"
	anyone := []string{"any"}
	for name, c := range map[string]struct {
		cfg              config
		peer, line, want string
	}{
		"zero believes nothing": {config{}, proxy, chain, "10.0.0.1"},
		"hops":                  {config{Trusted: anyone, Hops: 2}, proxy, chain, "198.51.100.7"},
		"too few hops":          {config{Trusted: anyone, Hops: 4}, proxy, chain, "10.0.0.1"},
		"single address":        {config{Trusted: anyone, Header: " cf-connecting-ip "}, proxy, "CF-Connecting-IP: 198.51.100.7", "198.51.100.7"},
		"single, appended to":   {config{Trusted: anyone, Header: "X-Real-IP"}, proxy, "X-Real-IP: 203.0.113.9, 10.0.0.9", "10.0.0.9"},
		"single, absent":        {config{Trusted: anyone, Header: "X-Real-IP"}, proxy, chain, "10.0.0.1"},
		"unix trusted":          {trusting("unix"), "@", chain, "192.0.2.50"},
		"unix untrusted":        {trusting("private", "loopback"), "@", chain, "unix"},
		"private, loopback":     {trusting("private"), "127.0.0.1:1", chain, "127.0.0.1"},
		"loopback":              {trusting("Loopback"), "[::1]:1", chain, "192.0.2.50"},
		"as typed":              {trusting(" 10.9.9.9/8,192.0.2.50 ", ""), proxy, chain, "198.51.100.7"},
		"mapped range":          {trusting("::ffff:10.0.0.0/104"), proxy, chain, "192.0.2.50"},
		"zoned peer":            {trusting("fe80::/10"), "[fe80::1%eth0]:1", chain, "192.0.2.50"},
		"IPv4 bits":             {config{IPv4Bits: 24}, "198.51.100.7:1", chain, "198.51.100.0/24"},
		"IPv6 bits":             {config{IPv6Bits: 48}, "[2001:db8:1:2::1]:1", chain, "2001:db8:1::/48"},
		"whole IPv6":            {config{IPv6Bits: 128}, "[2001:db8::1]:1", chain, "2001:db8::1"},
	} {
		assert.Equal(t, c.want, keyfuncs.MustClientIP(c.cfg)(from(c.peer, c.line)), name)
	}
}

func TestBadIPConfig(t *testing.T) {
	for want, cfg := range map[string]keyfuncs.IPConfig{
		`"10.0.0.0/33"`:       trusting("10.0.0.0/33"),
		`"proxy.example"`:     trusting("proxy.example"),
		`"::ffff:10.0.0.0/8"`: trusting("::ffff:10.0.0.0/8"),
		"Hops and Header":     {Hops: 1},
		"need Trusted":        {Header: "X-Real-IP", Trusted: []string{" "}},
		`"any"`:               trusting("any"),
		"choose their key":    {Trusted: []string{"0.0.0.0/0"}, Header: "Forwarded"},
		"Hops is -1":          {Trusted: []string{"private"}, Hops: -1},
		"IPv4Bits is 33":      {IPv4Bits: 33},
		"IPv6Bits is -1":      {IPv6Bits: -1},
		`"X-Real-IP:" is n`:   {Trusted: []string{"private"}, Header: "X-Real-IP:"},
	} {
		_, err := keyfuncs.ClientIP(cfg)
		assert.ErrorContains(t, err, want)
		_, err = keyfuncs.ClientIn(cfg, "private")
		assert.ErrorContains(t, err, want)
		assert.Panics(t, func() { keyfuncs.MustClientIP(cfg) })
	}
}

func TestClientIn(t *testing.T) {
	in, err := keyfuncs.ClientIn(trusting("10.0.0.1"), "private", "2001:db8::7", "192.0.2.2")
	require.NoError(t, err)
	assert.True(t, in(from("10.0.0.2:1")))
	assert.True(t, in(from(proxy, "X-Forwarded-For: 2001:db8::7")))
	assert.True(t, in(from(proxy, "X-Forwarded-For: 64:ff9b::192.0.2.2")))
	assert.False(t, in(from(proxy, "X-Forwarded-For: 2001:db8::8")), "the address is not masked")
	assert.False(t, in(from(proxy, "X-Forwarded-For: 10.0.0.2, 198.51.100.7")))
	assert.False(t, in(from("198.51.100.7:1", "X-Forwarded-For: 10.0.0.2")))
	assert.False(t, in(from(proxy, "X-Forwarded-For: junk")), "the proxy is not the client")
	assert.False(t, in(from(proxy)), "the proxy is not the client")

	_, err = keyfuncs.ClientIn(keyfuncs.IPConfig{}, "office")
	assert.ErrorContains(t, err, `"office"`)
}

func TestNAT64DoesNotReachAnInternalAllowList(t *testing.T) {
	for _, addr := range []string{"10.0.0.2", "172.16.0.2", "192.168.0.2", "127.0.0.1", "169.254.0.2", "100.64.0.2"} {
		in, err := keyfuncs.ClientIn(trusting("10.0.0.1"), addr)
		require.NoError(t, err)
		assert.True(t, in(from(proxy, "X-Forwarded-For: ::ffff:"+addr)), addr)
		assert.False(t, in(from(proxy, "X-Forwarded-For: 64:ff9b::"+addr)), addr)
		assert.False(t, in(from("[64:ff9b::"+addr+"]:1")), addr)
	}
}

func BenchmarkAddressKeys(b *testing.B) {
	behind := keyfuncs.MustClientIP(trusting("private"))
	for _, c := range []struct {
		name string
		key  keyfuncs.Func
		r    keyfuncs.Request
	}{
		{"IP/v4", keyfuncs.IP(), from("198.51.100.7:443")},
		{"IP/v6", keyfuncs.IP(), from("[2001:db8:1:2::9]:443")},
		{"ClientIP/v4", behind, from(proxy, "X-Forwarded-For: 198.51.100.7")},
		{"ClientIP/padded", behind, from(proxy, "X-Forwarded-For: x, 198.51.100.7")},
		{"ClientIP/padded-1MB", behind, from(proxy, "X-Forwarded-For: "+strings.Repeat("x", 1<<20)+", 198.51.100.7")},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.key(c.r)
			}
		})
	}
}
