package fiberlimit

import (
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// proxies are those that an app trusts. Fiber's own c.IP will not do, since it can give the entry that the client wrote.
type proxies struct {
	app    *fiber.App
	client func(keyfuncs.Request) netip.Addr // nil if the app trusts none
}

func proxiesOf(app *fiber.App) *proxies {
	p, cfg := &proxies{app: app}, app.Config()
	if !cfg.TrustProxy {
		return p
	}
	trust := cfg.TrustProxyConfig
	trusted := slices.Clone(trust.Proxies)
	for ranges, on := range map[string]bool{
		"127.0.0.0/8 ::1": trust.Loopback, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7": trust.Private,
		"169.254.0.0/16 fe80::/10": trust.LinkLocal, "unix": trust.UnixSocket,
	} {
		if on {
			trusted = append(trusted, strings.Fields(ranges)...)
		}
	}
	p.client = adapter.ClientBehind(cfg.ProxyHeader, trusted)
	return p
}

// lastProxies spares a middleware the parsing of its app's list for each request.
type lastProxies struct{ atomic.Pointer[proxies] }

func (last *lastProxies) of(app *fiber.App) *proxies {
	p := last.Load()
	if p == nil || p.app != app {
		p = proxiesOf(app)
		last.Store(p)
	}
	return p
}
