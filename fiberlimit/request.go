package fiberlimit

import (
	"bytes"
	"net"
	"net/netip"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/keyfuncs"
)

// Request returns the request as key functions see it, so that one of them or
// a [keyfuncs.ClientIn] test can be called directly.
// The strings that it gives are copies, which stay valid, except those of HeaderLines.
func Request(c *fiber.Ctx) keyfuncs.Request { return proxied{request{c: c}, nil} }

// KeyFunc makes a key function of one that reads Fiber's context. Under another
// framework's adapter it finds no key.
func KeyFunc(key func(*fiber.Ctx) string) keyfuncs.Func {
	return adapter.KeyFunc(func(r own) string { return key(r.ctx()) })
}

// own is either of this package's requests.
type own interface {
	keyfuncs.Request
	ctx() *fiber.Ctx
}

// request is one of an app that trusts no proxy. It is one pointer wide, so that putting it in an interface allocates nothing.
type request struct {
	adapter.RequestBase
	c *fiber.Ctx
}

// proxied is a request of an app that may trust proxies.
type proxied struct {
	request
	proxies *proxies // nil if the app's list has yet to be read
}

func (r proxied) ProxiedClient() netip.Addr {
	if r.proxies == nil {
		r.proxies = proxiesOf(r.c.App())
	}
	if r.proxies.client == nil {
		return netip.Addr{}
	}
	return r.proxies.client(r.request)
}

func (r request) ctx() *fiber.Ctx { return r.c }

func (r request) Method() string { return strings.Clone(r.c.Method()) }

// Host avoids c.Hostname, which believes X-Forwarded-Host.
func (r request) Host() string { return strings.ToLower(string(r.c.Request().Host())) }

// Peer avoids c.IP, which can be set to believe any client's header.
func (r request) Peer() netip.Addr {
	peer := r.c.Context().RemoteAddr()
	if tcp, ok := peer.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap()
	}
	return adapter.ParsePeer(peer.String())
}

func (r request) Header(name string) string {
	if lines := r.lines(name); len(lines) > 0 {
		return strings.Clone(lines[0])
	}
	return ""
}

func (r request) Query(name string) string { return strings.Clone(r.c.Query(name)) }

func (r request) Cookie(name string) string { return strings.Clone(r.c.Cookies(name)) }

func (r request) Value(key any) any {
	if value := r.c.Locals(key); value != nil {
		return value
	}
	return r.c.UserContext().Value(key)
}

func (r request) Route() string { return r.c.Route().Path }

func (r request) HeaderLines(name string) []string {
	lines := r.lines(name)
	if len(lines) < 2 {
		return lines
	}
	// fasthttp appends a chunked body's trailers to the header, which would put
	// a client's line to the right of a proxy's.
	sent, chunked := 0, false
	for line := range bytes.Lines(r.c.Request().Header.RawHeaders()) {
		key, _, _ := bytes.Cut(line, []byte(":"))
		key = bytes.TrimRight(key, " \t")
		chunked = chunked || bytes.EqualFold(key, []byte(fiber.HeaderTransferEncoding))
		if bytes.EqualFold(key, []byte(name)) {
			sent++
		}
	}
	if chunked {
		return lines[:min(sent, len(lines))]
	}
	return lines
}

func (r request) lines(name string) (lines []string) {
	if r.c.App().Config().DisableHeaderNormalizing {
		return r.linesInAnyCase(name)
	}
	for i, line := range r.c.Request().Header.PeekAll(name) {
		if i == 0 {
			lines = append(lines, r.c.Get(name)) // no copy: a client can make it long
		} else {
			lines = append(lines, string(line))
		}
	}
	return lines
}

// linesInAnyCase is for apps whose lookups go by letter case, where a client's
// spelling of a name could hide a proxy's.
func (r request) linesInAnyCase(name string) (lines []string) {
	r.c.Request().Header.VisitAll(func(key, value []byte) {
		if bytes.EqualFold(key, []byte(name)) {
			lines = append(lines, string(value))
		}
	})
	return lines
}
