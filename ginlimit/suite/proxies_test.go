package suite

import (
	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/testkit/adaptertest"
)

type setup = adaptertest.ProxySetup

func (driver) ProxySetups() []setup { return proxySetups().List() }

func proxySetups() adaptertest.ProxySetups[*gin.Engine] {
	trust := func(proxies []string, headers ...string) func(*gin.Engine) {
		return func(r *gin.Engine) {
			if err := r.SetTrustedProxies(proxies); err != nil {
				panic(err)
			}
			if headers != nil {
				r.RemoteIPHeaders = headers
			}
		}
	}
	proxies := adaptertest.TrustedProxies()
	return adaptertest.ProxySetups[*gin.Engine]{
		{ProxySetup: setup{Name: "SetTrustedProxies", Header: "X-Forwarded-For"}, Apply: trust(proxies)},
		{ProxySetup: setup{Name: "X-Real-IP alone", Header: "X-Real-IP"}, Apply: trust(proxies, "X-Real-IP")},
		{ProxySetup: setup{Name: "a header of its own", Header: "CF-Connecting-IP"}, Apply: trust(proxies, "CF-Connecting-IP")},
		{ProxySetup: setup{Name: "no proxy"}, Apply: trust(nil)},
		{ProxySetup: setup{Name: "all of IPv4"}, Apply: trust(append(proxies, "0.0.0.0/0"))},
		{ProxySetup: setup{Name: "all of IPv6"}, Apply: trust(append(proxies, "::/0"))},
		{ProxySetup: setup{Name: "all, in halves"}, Apply: trust([]string{"0.0.0.0/1", "128.0.0.0/1"})},
		{ProxySetup: setup{Name: "TrustedPlatform"}, Apply: func(r *gin.Engine) { r.TrustedPlatform = gin.PlatformCloudflare }},
		{ProxySetup: setup{Name: "ForwardedByClientIP off"}, Apply: func(r *gin.Engine) {
			trust(proxies)(r)
			r.ForwardedByClientIP = false
		}},
	}
}
