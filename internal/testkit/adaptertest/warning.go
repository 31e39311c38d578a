package adaptertest

import (
	"log"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/keyfuncs"
)

func (s suite) warning(t *testing.T) {
	const proxy, proxied = "10.0.0.1", xff + "198.51.100.7"
	for _, tc := range []struct {
		rule, peer string
		key        keyfuncs.Func
		line       string
		warns      bool
	}{
		{"counting a private proxy warns once", proxy, nil, proxied, true},
		{"counting a loopback proxy warns once", "127.0.0.1", keyfuncs.IP(), proxied, true},
		{"counting an IPv6 proxy warns once", "fd00::1", nil, proxied, true},
		{"counting a proxy in a Join warns once", proxy, keyfuncs.Join(keyfuncs.IP(), keyfuncs.Route()), proxied, true},
		{"falling back to a proxy warns once", proxy, keyfuncs.Header("X-Api-Key"), proxied, true},
		{"counting a proxy in carrier-grade NAT space warns once", "100.64.0.1", nil, proxied, true},
		{"counting a link-local proxy warns once", "169.254.0.1", nil, proxied, true},
		{"counting a proxy that sends Forwarded warns once", proxy, nil, "Forwarded: for=198.51.100.7", true},
		{"counting a proxy that sends X-Real-IP warns once", proxy, nil, "X-Real-IP: 198.51.100.7", true},
		{"a public peer cannot cause the warning", "203.0.113.9", nil, proxied, false},
		{"a private peer that forwards nothing causes no warning", proxy, nil, "Accept: */*", false},
		{"ClientIP causes no warning", proxy, trusting("private"), proxied, false},
		{"a key that is no address causes no warning", proxy, keyfuncs.Global(), proxied, false},
	} {
		rule(t, tc.rule, func(t *testing.T) {
			var log logs
			c := s.start(t, listenAs(t, tc.peer), oneRoute(hello, limitWith(perMinute(2), Config{Key: tc.key, Logger: log.logger()})))
			for range 3 {
				c.get("/", tc.line)
			}
			if !tc.warns {
				assert.Empty(t, log.all())
				return
			}
			require.Len(t, log.all(), 1)
			assert.Contains(t, log.text(), "level=WARN")
			assert.Contains(t, log.text(), "ClientIP")
			assert.NotContains(t, log.text(), tc.peer, "a key is never logged")
		})
	}

	rule(t, "a proxy as the default member warns, even if it appears late", func(t *testing.T) {
		var log logs
		c := s.serve(t, hello, limitWith(perMinute(2).PerMember(), Config{Key: keyfuncs.Global(), Logger: log.logger()}))
		for i := 0; i < 3000 && len(log.all()) == 0; i++ {
			c.get("/", map[bool]string{true: "Accept: */*", false: proxied}[i < 50])
		}
		assert.Contains(t, log.text(), "as_member=true")
	})

	rule(t, "the Logger is slog's default, even one that is set later", func(t *testing.T) {
		c := s.serve(t, hello, limit(perMinute(1)))
		logger, output, flags := slog.Default(), log.Writer(), log.Flags()
		defer func() { // SetDefault also redirects package log, and does not undo that
			slog.SetDefault(logger)
			log.SetOutput(output)
			log.SetFlags(flags)
		}()
		var written logs
		slog.SetDefault(written.logger())
		c.get("/", proxied)
		assert.Contains(t, written.text(), "ClientIP")
	})
}

func (s suite) absentValues(t *testing.T) {
	login := before(func(c Context) {
		if user := c.Header("User"); user != "" {
			c.Store("account", user)
		}
	})
	// The first request is anonymous in every case.
	serve := func(t *testing.T, key keyfuncs.Func, requests int) *logs {
		var log logs
		c := s.serve(t, hello, login, limitWith(perMinute(1000), Config{Key: key, Logger: log.logger()}))
		c.get("/")
		for range requests {
			c.get("/", "User: ada", xff+"198.51.100.7")
		}
		return &log
	}

	for name, key := range map[string]keyfuncs.Func{
		"alone": keyfuncs.Value("acount"), "beside one that is found": keyfuncs.Join(keyfuncs.Value("account"), keyfuncs.Value("acount")),
	} {
		rule(t, "a mistyped Value warns once, and not of a proxy, "+name, func(t *testing.T) {
			log := serve(t, key, 100)
			require.Len(t, log.all(), 1)
			assert.Contains(t, log.text(), "no request")
			assert.Contains(t, log.text(), "value=acount")
			assert.NotContains(t, log.text(), "ada", "a key is never logged")
		})
	}

	rule(t, "a mistyped Value warns in the end where another key stands in", func(t *testing.T) {
		assert.Len(t, serve(t, keyfuncs.FirstOf(keyfuncs.Value("acount"), keyfuncs.Global()), 300).all(), 1)
	})

	rule(t, "a Value that some requests have causes no warning", func(t *testing.T) {
		var log logs
		c := s.serve(t, hello, login, limitWith(perMinute(1000), Config{Key: keyfuncs.Value("account"), Logger: log.logger()}))
		for i := range 100 {
			c.get("/", map[bool]string{true: "User: ada", false: "Accept: */*"}[i == 5])
		}
		assert.Empty(t, log.all())
	})

	rule(t, "a short run of requests without a Value causes no warning where another key stands in", func(t *testing.T) {
		assert.Empty(t, serve(t, keyfuncs.FirstOf(keyfuncs.Value("staff"), keyfuncs.Global()), 100).all())
	})
}
