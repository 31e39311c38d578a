package suite

import (
	"cmp"
	"net"
	"net/http"
	"strings"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/internal/testkit/adaptertest"
)

type setup = adaptertest.ProxySetup

func (driver) ProxySetups() []setup { return proxySetups().List() }

func proxySetups() adaptertest.ProxySetups[*echo.Echo] {
	use := func(extract echo.IPExtractor) func(*echo.Echo) { return func(e *echo.Echo) { e.IPExtractor = extract } }
	trust := func(ranges ...string) []echo.TrustOption {
		options := []echo.TrustOption{echo.TrustLoopback(false), echo.TrustPrivateNet(false)}
		for _, text := range ranges {
			_, network, _ := net.ParseCIDR(text)
			options = append(options, echo.TrustIPRange(network))
		}
		return options
	}
	leftmostFrom := func(trusts func(net.IP) bool) echo.IPExtractor {
		return func(r *http.Request) string {
			peer, _, _ := net.SplitHostPort(r.RemoteAddr)
			if first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ","); first != "" && trusts(net.ParseIP(peer)) {
				return first
			}
			return peer
		}
	}
	return adaptertest.ProxySetups[*echo.Echo]{
		{ProxySetup: setup{Name: "listed proxies", Header: "X-Forwarded-For"}, Apply: use(echo.ExtractIPFromXFFHeader(trust(adaptertest.TrustedProxies()...)...))},
		{ProxySetup: setup{Name: "private proxies", Header: "X-Forwarded-For"}, Apply: use(echo.ExtractIPFromXFFHeader())},
		{ProxySetup: setup{Name: "X-Real-IP", Header: "X-Real-IP"}, Apply: use(echo.ExtractIPFromRealIPHeader())},
		{ProxySetup: setup{Name: "the leftmost entry from a proxy", Header: "X-Forwarded-For"}, Apply: use(leftmostFrom(net.IP.IsPrivate))},
		{ProxySetup: setup{Name: "the leftmost entry from anybody"}, Apply: use(leftmostFrom(func(net.IP) bool { return true }))},
		{ProxySetup: setup{Name: "the leftmost entry from all of IPv4"}, Apply: use(leftmostFrom(func(ip net.IP) bool { return ip.To4() != nil }))},
		{ProxySetup: setup{Name: "X-Real-IP, or else the leftmost entry", Header: "X-Real-IP"}, Apply: use(func(r *http.Request) string {
			if peer, _, _ := net.SplitHostPort(r.RemoteAddr); !net.ParseIP(peer).IsPrivate() {
				return r.RemoteAddr
			}
			return cmp.Or(r.Header.Get("X-Real-IP"), leftmostFrom(net.IP.IsPrivate)(r))
		})},
		{ProxySetup: setup{Name: "the first public entry", Header: "X-Forwarded-For"}, Apply: use(func(r *http.Request) string {
			peer, _, _ := net.SplitHostPort(r.RemoteAddr)
			for entry := range strings.SplitSeq(r.Header.Get("X-Forwarded-For"), ", ") {
				if ip := net.ParseIP(entry); net.ParseIP(peer).IsPrivate() && ip.IsGlobalUnicast() && !ip.IsPrivate() {
					return entry
				}
			}
			return peer
		})},
		{ProxySetup: setup{Name: "direct"}, Apply: use(echo.ExtractIPDirect())},
		{ProxySetup: setup{Name: "all of IPv4"}, Apply: use(echo.ExtractIPFromXFFHeader(trust("0.0.0.0/0", "fd00::/8")...))},
		{ProxySetup: setup{Name: "all of IPv6"}, Apply: use(echo.ExtractIPFromRealIPHeader(trust("10.0.0.0/8", "::/0")...))},
	}
}
