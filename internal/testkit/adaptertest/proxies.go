package adaptertest

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/keyfuncs"
)

// proxies holds the rules for the proxies that a framework was told to trust.
func (s suite) proxies(t *testing.T) {
	setups := s.ProxySetups()
	for _, setup := range append(setups, ProxySetup{}) {
		rule(t, fmt.Sprintf("no forged header changes the key, with the set-up %q", setup.Name), func(t *testing.T) { s.forge(t, setup) })
	}
	if len(setups) == 0 {
		return
	}
	behindProxy := func(t *testing.T, cfg Config) (*client, *world) {
		w := newWorld()
		app := oneRoute(hello, limitWith(w.limiter("api", perMinute(1)), cfg))
		app.ProxySetup, app.HeaderBytes = setups[0].Name, 1<<20
		return s.start(t, listenAs(t, "10.0.0.1"), app), w
	}

	for _, tc := range []struct {
		rule string
		key  keyfuncs.Func
		list string
		want string
	}{
		{"IP follows a trusted proxy inside other key functions", keyfuncs.Join(keyfuncs.IP(), keyfuncs.Global()), "198.51.100.7", "198.51.100.7|global"},
		{"a request without a key is counted by the client that a trusted proxy names", keyfuncs.Header("X-Api-Key"), "198.51.100.7", "!peer:198.51.100.7"},
		{"a ClientIP that trusts nobody counts by the peer", keyfuncs.MustClientIP(keyfuncs.IPConfig{}), "198.51.100.7", "10.0.0.1"},
		{"the framework does not overrule a ClientIP", keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"private"}, Hops: 2}), "192.0.2.1, 198.51.100.7", "192.0.2.1"},
		{"a trusted proxy that names no client is the key", nil, "198.51.100.7, unknown", "10.0.0.1"},
		{"a client among the trusted has a key of its own", nil, "10.0.0.8, 10.0.0.9", "10.0.0.8"},
		{"a header of 1 MB gives the client that a trusted proxy names", nil, strings.Repeat("192.0.2.1,", 100_000) + "198.51.100.7", "198.51.100.7"},
	} {
		rule(t, tc.rule, func(t *testing.T) {
			c, w := behindProxy(t, Config{Key: tc.key, Logger: quiet()})
			c.get("/", xff+tc.list, "X-Real-IP: 203.0.113.9")
			assert.Equal(t, []string{tc.want}, w.keys())
		})
	}

	rule(t, "three clients of a trusted proxy have three budgets, and cause no warning", func(t *testing.T) {
		var log logs
		c, _ := behindProxy(t, Config{Logger: log.logger()})
		for round, want := range []int{200, 429} {
			for client := range 3 {
				assert.Equal(t, want, c.get("/", fmt.Sprintf("%s203.0.113.%d, 198.51.100.%d", xff, round, client)).status)
			}
		}
		assert.Empty(t, log.all())
	})

	rule(t, "counting a trusted proxy on purpose causes no warning", func(t *testing.T) {
		var log logs
		c, _ := behindProxy(t, Config{Key: keyfuncs.MustClientIP(keyfuncs.IPConfig{}), Logger: log.logger()})
		c.get("/", xff+"198.51.100.7")
		assert.Empty(t, log.all())
	})

	rule(t, "a handler and a check find the client that the middleware does", func(t *testing.T) {
		check := s.NewCheck(frozen(perMinute(1)), Config{})
		app := oneRoute(func(c Context) error {
			ticket, _, _ := check(c, "", 1)
			return c.Write(ticket.Key() + " " + keyfuncs.IP()(c.Request()) + " " + s.KeyFunc(func(Context) string { return "own" })(c.Request()))
		})
		app.ProxySetup = setups[0].Name
		assert.Equal(t, "198.51.100.7 198.51.100.7 own", s.start(t, listenAs(t, "10.0.0.1"), app).get("/", xff+"198.51.100.7").body)
	})

	rule(t, "clients of a real nginx have a budget each, whatever they forge", func(t *testing.T) {
		w := newWorld()
		app := oneRoute(hello, limit(w.limiter("api", perMinute(1))))
		app.ProxySetup = setups[0].Name
		nginx := startNginx(t, s.start(t, listen(t), app).addr)
		clients := []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}
		for round, want := range []int{200, 429} {
			for _, from := range clients {
				forged := fmt.Sprintf("203.0.113.%d", round)
				assert.Equal(t, want, clientFrom(t, from, nginx).get("/", xff+forged, "X-Real-IP: "+forged).status)
			}
		}
		assert.Equal(t, slices.Concat(clients, clients), w.keys())
	})
}

// forge sends requests with headers that a client has made up, both directly and through a proxy.
func (s suite) forge(t *testing.T, setup ProxySetup) {
	keys := map[string]string{
		"198.51.100.7": "198.51.100.7", "2001:db8:1:2::9": "2001:db8:1:2::/64", // clients
		"10.0.0.1": "10.0.0.1", "fd00::1": "fd00::/64", // proxies
	}
	servers := map[string]*client{}
	for peer := range keys {
		app := oneRoute(func(c Context) error { return c.Write(c.Ticket().Key()) }, limitWith(perMinute(1e6), Config{KeepTicket: true, Logger: quiet()}))
		app.ProxySetup = setup.Name
		servers[peer] = s.start(t, listenAs(t, peer), app)
	}
	entry := rapid.SampledFrom([]string{
		"203.0.113.9", "2001:db8:9::9", "10.0.0.1", "10.9.9.9", "127.0.0.1", "203.0.113.9:443", "unknown", "", `"`, "for=203.0.113.9",
		"192.175.48.254", "192.175.48.253", "2620:4f:8000::fe", // those with which a framework is put to the test
	})
	name := rapid.SampledFrom([]string{"X-Forwarded-For", "X-Forwarded-For", "X-Real-Ip", "Cf-Connecting-Ip", "Forwarded"})
	seeded.Check(t, 150, func(t *rapid.T) {
		header := http.Header{}
		for range rapid.IntRange(0, 3).Draw(t, "lines") {
			header.Add(name.Draw(t, "name"), strings.Join(rapid.SliceOfN(entry, 1, 3).Draw(t, "entries"), ", "))
		}
		client := rapid.SampledFrom([]string{"198.51.100.7", "2001:db8:1:2::9"}).Draw(t, "client")
		peer, want := client, client
		if proxy := rapid.SampledFrom([]string{"", "10.0.0.1", "fd00::1"}).Draw(t, "proxy"); proxy != "" {
			if peer = proxy; setup.Header == "" {
				want = proxy
			}
			forward(t, header, setup, client)
		}
		req := servers[peer].request(http.MethodGet, "/", "")
		req.Header = header
		res, err := servers[peer].try(req)
		require.NoError(t, err)
		require.Equal(t, keys[want], res.body, "%q", header)
	})
}

// forward does to a header what one of the usual proxies would.
func forward(t *rapid.T, header http.Header, setup ProxySetup, client string) {
	if setup.Header != "" && setup.Header != "X-Forwarded-For" {
		if rapid.Bool().Draw(t, "replaces") {
			header.Del(setup.Header)
		}
		header.Add(setup.Header, client)
		return
	}
	if rapid.Bool().Draw(t, "with a port") {
		client = netip.AddrPortFrom(netip.MustParseAddr(client), 50000).String()
	}
	if rapid.Bool().Draw(t, "through a second proxy") {
		client += ", 10.0.0.2"
	}
	if header.Add("X-Forwarded-For", client); rapid.Bool().Draw(t, "in one line") {
		header.Set("X-Forwarded-For", strings.Join(header.Values("X-Forwarded-For"), ", "))
	}
}
