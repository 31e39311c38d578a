package fiberlimit

import (
	"net"
	"net/netip"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
// The strings that it gives are copies, which stay valid.
func Request(c fiber.Ctx) keyfuncs.Request {
	return request{connection{native: c.RequestCtx()}, c, nil}
}

// KeyFunc makes a key function of one that reads Fiber's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(fiber.Ctx) string) keyfuncs.Func {
	return adapter.KeyFunc(func(r request) string { return key(r.c) })
}

type request struct {
	connection
	c       fiber.Ctx
	proxies *proxies // nil if the app's list has yet to be read
}

func (r request) ProxiedClient() netip.Addr {
	if r.proxies == nil {
		r.proxies = proxiesOf(r.c.App())
	}
	if r.proxies.client == nil {
		return netip.Addr{}
	}
	return r.proxies.client(r.connection)
}

func (r request) Method() string { return strings.Clone(r.c.Method()) }

// Host avoids c.Hostname, which believes X-Forwarded-Host.
func (r request) Host() string { return strings.ToLower(string(r.c.Request().Host())) }

func (r request) Query(name string) string { return strings.Clone(r.c.Query(name)) }

func (r request) Cookie(name string) string { return strings.Clone(r.c.Cookies(name)) }

func (r request) Value(key any) any {
	if value := r.c.Locals(key); value != nil {
		return value
	}
	return r.c.Context().Value(key)
}

func (r request) Route() string { return r.c.Route().Path }

// connection is the part of a request that needs no fiber.Ctx.
type connection struct {
	adapter.RequestBase
	native *fasthttp.RequestCtx
}

// Peer avoids c.IP, which can be set to believe any client's header.
func (r connection) Peer() netip.Addr {
	peer := r.native.RemoteAddr()
	if tcp, ok := peer.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap()
	}
	return adapter.ParsePeer(peer.String())
}

func (r connection) Header(name string) string {
	if lines := r.HeaderLines(name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// HeaderLines compares names itself. Under DisableHeaderNormalizing a lookup goes by letter
// case, so a client's spelling could hide a proxy's. Fiber's router has dropped any trailers.
func (r connection) HeaderLines(name string) (lines []string) {
	for key, line := range r.native.Request.Header.All() {
		if isSpelling(key, name) {
			lines = append(lines, string(line))
		}
	}
	return lines
}
