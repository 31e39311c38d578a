package fiberlimit

import (
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// proxies are those that an app trusts. Fiber's own c.IP will not do, since it gives the entry that the client wrote.
type proxies struct {
	app    *fiber.App
	client func(keyfuncs.Request) netip.Addr // nil if the app trusts none
}

func proxiesOf(app *fiber.App) *proxies {
	p, cfg := &proxies{app: app}, app.Config()
	if trusted := cfg.TrustedProxies; cfg.EnableTrustedProxyCheck {
		if slices.Contains(trusted, "0.0.0.0") { // Fiber takes that for the address of a peer on a Unix socket.
			trusted = append(slices.Clip(trusted), "unix")
		}
		p.client = adapter.ClientBehind(cfg.ProxyHeader, trusted)
	}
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
