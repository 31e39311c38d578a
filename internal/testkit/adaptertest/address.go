package adaptertest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/keyfuncs"
)

const xff = "X-Forwarded-For: "

func trusting(ranges ...string) keyfuncs.Func {
	return keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: ranges})
}

func (s suite) address(t *testing.T) {
	const unixSocket, proxy = "unix", "10.0.0.1"
	private := trusting("private")
	from := func(header string, hops int) keyfuncs.Func {
		return keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"private"}, Header: header, Hops: hops})
	}
	for _, name := range []string{"X-Forwarded-For", "Cf-Connecting-Ip"} {
		rule(t, "a trailer is not a line of "+name, func(t *testing.T) {
			w := newWorld()
			key := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"loopback"}, Header: name})
			c := s.serve(t, hello, limitWith(w.limiter("api", perMinute(1)), Config{Key: key}))
			req := c.request("POST", "/", "body", name+": 198.51.100.7")
			req.ContentLength, req.Trailer = -1, map[string][]string{name: {"203.0.113.9"}}
			if c.do(req).status == 400 && name == "X-Forwarded-For" { // newer versions of fasthttp reject this trailer
				assert.NotContains(t, w.keys(), "203.0.113.9")
				return
			}
			assert.Equal(t, []string{"198.51.100.7"}, w.keys())
		})
	}

	forged := [][]string{{xff + "203.0.113.9"}, {"X-Real-IP: 203.0.113.9"}, {"Forwarded: for=203.0.113.9"}}

	for _, tc := range []struct {
		rule     string
		peer     string
		key      keyfuncs.Func
		requests [][]string // the header lines of each
		want     string
	}{
		{"the default key believes no header", "198.51.100.7", nil, forged, "198.51.100.7"},
		{"the default key does not believe a private peer either", proxy, nil, forged, proxy},
		{"an untrusted peer's headers are ignored", "198.51.100.7", private, forged, "198.51.100.7"},
		{"an IPv6 peer is its 64-bit prefix", "2001:db8:1:2::7", nil, forged, "2001:db8:1:2::/64"},
		{"a mapped peer is its IPv4 address", "::ffff:192.0.2.1", nil, forged, "192.0.2.1"},
		{"a NAT64 peer is its IPv4 address", "64:ff9b::192.0.2.2", nil, forged, "192.0.2.2"},
		{"a forwarded port is no part of the key", proxy, private,
			[][]string{{xff + "198.51.100.7:50001"}, {xff + "198.51.100.7:50002"}}, "198.51.100.7"},
		{"every spelling of an IPv6 network is one key", proxy, private,
			[][]string{{xff + "[2001:db8::1]"}, {xff + "[2001:db8::1]:443"}, {xff + "2001:DB8::B"}}, "2001:db8::/64"},
		{"all lines form one list, read from the right", proxy, private, [][]string{
			{xff + "203.0.113.9", xff + "198.51.100.7"},
			{xff + "203.0.113.9, 198.51.100.7", xff + "10.0.0.2"},
			{xff + "203.0.113.9", xff + "198.51.100.7", xff + "10.0.0.2, 10.0.0.3"},
		}, "198.51.100.7"},
		{"a forwarded mapped or NAT64 address is unwrapped", proxy, private,
			[][]string{{xff + "::ffff:192.0.2.2"}, {xff + "64:ff9b::192.0.2.2"}}, "192.0.2.2"},
		{"a proxy that names no client is the key", proxy, private,
			[][]string{{}, {xff}, {xff + "203.0.113.9, unknown"}}, proxy},
		{"Hops counts across lines", proxy, from("", 2), [][]string{
			{xff + "203.0.113.9, 198.51.100.7, 192.0.2.1"}, {xff + "198.51.100.7", xff + "192.0.2.1"},
		}, "198.51.100.7"},
		{"a single-address header is read in place of X-Forwarded-For", proxy, from("CF-Connecting-IP", 0), [][]string{
			{"CF-Connecting-IP: 198.51.100.7"}, {"CF-Connecting-IP: 198.51.100.7", xff + "203.0.113.9"},
		}, "198.51.100.7"},
		{"CloudFront's header ends with a port, though it has no brackets", proxy, from("CloudFront-Viewer-Address", 0), [][]string{
			{"CloudFront-Viewer-Address: 2001:db8:1:2::9:46532"}, {"CloudFront-Viewer-Address: 2001:db8:1:2:0:0:0:9:443"},
			{"CloudFront-Viewer-Address: 2001:db8:1:2:::80"}, {"CloudFront-Viewer-Address: [2001:db8:1:2::9]:80"},
		}, "2001:db8:1:2::/64"},
		{"a short port of CloudFront's is not read as part of the address", proxy, from("CloudFront-Viewer-Address", 0), [][]string{
			{"CloudFront-Viewer-Address: 2001:db8::2:3:4:5:6:443"}, {"CloudFront-Viewer-Address: 2001:db8::2:3:4:5:6:46532"},
		}, "2001:db8:0:2::/64"},
		{"a quote that the client left open does not swallow the proxy's hop", proxy, from("Forwarded", 0),
			[][]string{{`Forwarded: for="x, for="[2001:db8::7]:4000"`}, {"Forwarded: for=\"[2001:db8::8]\""}}, "2001:db8::/64"},
		{"a header of 1 MB gives the right key", proxy, private, [][]string{
			{xff + strings.Repeat("192.0.2.1,", 100_000) + "198.51.100.7"}, {xff + "198.51.100.7"},
		}, "198.51.100.7"},
		{"a trusted Unix socket names the client", unixSocket, trusting("unix"),
			[][]string{{xff + "198.51.100.7"}, {xff + "203.0.113.9, 198.51.100.7"}}, "198.51.100.7"},
		{"an untrusted Unix socket is one key", unixSocket, trusting("private", "loopback"), forged, "unix"},
		{"a Unix socket is one key by default", unixSocket, nil, forged, "unix"},
	} {
		rule(t, tc.rule, func(t *testing.T) {
			var ln net.Listener
			if tc.peer == unixSocket {
				ln = listenUnix(t)
			} else {
				ln = listenAs(t, tc.peer)
			}
			w := newWorld()
			app := oneRoute(hello, limitWith(w.limiter("api", perMinute(1)), Config{Key: tc.key, Logger: quiet()}))
			app.HeaderBytes = 1 << 20
			c := s.start(t, ln, app)
			status := 200
			for i, lines := range tc.requests {
				assert.Equal(t, status, c.get("/", lines...).status, "request %d", i)
				require.Len(t, w.keys(), i+1)
				assert.Equal(t, tc.want, w.keys()[i], "request %d", i)
				status = 429
			}
		})
	}

	for addr, want := range map[string]string{
		"[2001:db8:1:2::9]": "2001:db8:1:2::/64", "2001:db8:1:2::9": "2001:db8:1:2::/64", "2001:db8:1:2:0:0:0:9:443": "2001:db8:1:2::/64",
		"[198.51.100.7]": "198.51.100.7", " 198.51.100.7 ": "198.51.100.7", "@": "unix",
	} {
		rule(t, "a RemoteAddr of "+addr+" is read", func(t *testing.T) {
			s.needNetHTTP(t)
			w, r := newWorld(), httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = addr
			s.handler(oneRoute(hello, limit(w.limiter("api", perMinute(1))))).ServeHTTP(httptest.NewRecorder(), r)
			assert.Equal(t, []string{want}, w.keys())
		})
	}

	rule(t, "each address has a budget of its own", func(t *testing.T) {
		app := oneRoute(hello, limit(frozen(perMinute(1))))
		s.start(t, listenAs(t, "198.51.100.7"), app).expect("/", 200, 429)
		s.start(t, listenAs(t, "198.51.100.8"), app).expect("/", 200, 429)
	})

	rule(t, "an allow-list lets in only the client that the proxy names", func(t *testing.T) {
		listed, err := keyfuncs.ClientIn(keyfuncs.IPConfig{Trusted: []string{"loopback"}}, "198.51.100.0/24", "loopback")
		require.NoError(t, err)
		c := s.serve(t, hello, limitWith(frozen(perMinute(1)), Config{
			Key: keyfuncs.Global(), Skip: func(c Context) bool { return listed(c.Request()) },
		}))
		c.expect("/", 200, 429)
		assert.Equal(t, 200, c.get("/", xff+"198.51.100.7").status)
		assert.Equal(t, 429, c.get("/", xff+"198.51.100.7", xff+"203.0.113.9").status)
	})
}
