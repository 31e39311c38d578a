package suite

import (
	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/internal/testkit/adaptertest"
)

type setup = adaptertest.ProxySetup

func (driver) ProxySetups() []setup { return proxySetups().List() }

func proxySetups() adaptertest.ProxySetups[*fiber.Config] {
	trust := func(header string, proxies ...string) func(*fiber.Config) {
		return func(cfg *fiber.Config) {
			cfg.TrustProxy, cfg.ProxyHeader, cfg.TrustProxyConfig.Proxies = true, header, proxies
		}
	}
	proxies := adaptertest.TrustedProxies()
	return adaptertest.ProxySetups[*fiber.Config]{
		{ProxySetup: setup{Name: "listed proxies", Header: "X-Forwarded-For"}, Apply: trust("X-Forwarded-For", proxies...)},
		{ProxySetup: setup{Name: "with validation, and a name in lower case", Header: "X-Forwarded-For"}, Apply: func(cfg *fiber.Config) {
			trust("x-forwarded-for", proxies...)(cfg)
			cfg.EnableIPValidation, cfg.DisableHeaderNormalizing = true, true
		}},
		{ProxySetup: setup{Name: "a header of its own", Header: "CF-Connecting-IP"}, Apply: trust("CF-Connecting-IP", proxies...)},
		{ProxySetup: setup{Name: "private proxies", Header: "X-Forwarded-For"}, Apply: func(cfg *fiber.Config) {
			trust("X-Forwarded-For")(cfg)
			cfg.TrustProxyConfig.Private = true
		}},
		{ProxySetup: setup{Name: "only kinds of proxy that these are not"}, Apply: func(cfg *fiber.Config) {
			trust("X-Forwarded-For")(cfg)
			cfg.TrustProxyConfig = fiber.TrustProxyConfig{Loopback: true, LinkLocal: true, UnixSocket: true}
		}},
		{ProxySetup: setup{Name: "no header"}, Apply: trust("", proxies...)},
		{ProxySetup: setup{Name: "entries that Fiber cannot read"}, Apply: trust("X-Forwarded-For", "private", "10.0.0.1, fd00::1")},
		{ProxySetup: setup{Name: "no proxy"}, Apply: trust("X-Forwarded-For")},
		{ProxySetup: setup{Name: "all of IPv4"}, Apply: trust("X-Real-IP", "0.0.0.0/0", "fd00::/8")},
		{ProxySetup: setup{Name: "all of IPv6"}, Apply: trust("X-Forwarded-For", "10.0.0.0/8", "::/0")},
		{ProxySetup: setup{Name: "a header alone"}, Apply: func(cfg *fiber.Config) { cfg.ProxyHeader = "X-Forwarded-For" }},
		{ProxySetup: setup{Name: "a list that is not switched on"}, Apply: func(cfg *fiber.Config) {
			trust("X-Forwarded-For", proxies...)(cfg)
			cfg.TrustProxy = false
		}},
	}
}
