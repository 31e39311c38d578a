// Package suite runs the tests that all adapters share. They are apart from the adapter,
// or a user's go mod tidy would fetch all that they need, such as a Redis client.
package suite

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/proxy"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/internal/testkit/adaptertest"
	"github.com/sluice/sluice/internal/testkit/adaptertest/onredis"
	"github.com/sluice/sluice/keyfuncs"
)

func TestSuite(t *testing.T) { adaptertest.Run(t, driver{}) }

func TestOutagesOnRedis(t *testing.T) { adaptertest.RunOutages(t, driver{}, onredis.Backend) }

type driver struct{}

func (driver) OnNetHTTP() bool { return false }

func (driver) Build(app adaptertest.App) adaptertest.Server {
	cfg := fiber.Config{
		ReadTimeout:           app.ReadTimeout,
		StreamRequestBody:     app.ReadTimeout > 0,
		DisableStartupMessage: true,
		ReadBufferSize:        max(app.HeaderBytes, 4096),
		ErrorHandler: func(c *fiber.Ctx, err error) error {
			if status, ok := errors.AsType[adaptertest.StatusError](err); ok {
				err = fiber.NewError(int(status))
			}
			return fiber.DefaultErrorHandler(c, err)
		},
	}
	proxySetups().Apply(app.ProxySetup, &cfg)
	f := fiber.New(cfg)
	for _, handler := range chain(app.Use) {
		f.Use(handler)
	}
	for _, route := range app.Routes {
		f.All(strings.ReplaceAll(route.Path, "{id}", ":id"), append(chain(route.Use), adaptertest.Native(route.Handler, wrap))...)
	}
	return server{f}
}

type server struct{ app *fiber.App }

func (s server) Serve(ln net.Listener) error { return s.app.Listener(ln) }

// Close leaves the work to the closing of the listener and of the client's
// connections: Fiber's Shutdown would poll for them, 100 ms at a time.
func (server) Close() error { return nil }

func (driver) NewCheck(policy core.Policy, cfg adaptertest.Config) adaptertest.Check {
	check := fiberlimit.NewCheck(policy, config(cfg))
	return func(c adaptertest.Context, key string, cost int64) (*core.Ticket, bool, error) {
		return check(c.(exchange).c, key, cost)
	}
}

func (driver) KeyFunc(key func(adaptertest.Context) string) keyfuncs.Func {
	return fiberlimit.KeyFunc(adaptertest.Native(key, wrap))
}

func chain(use []adaptertest.Middleware) (handlers []fiber.Handler) {
	for _, m := range use {
		handlers = append(handlers, middleware(m))
	}
	return handlers
}

func middleware(m adaptertest.Middleware) fiber.Handler {
	switch {
	case m.Func != nil:
		return func(c *fiber.Ctx) error { return m.Func(wrap(c), c.Next) }
	case m.Config != nil:
		return fiberlimit.NewWithConfig(m.Policy, config(*m.Config))
	}
	return fiberlimit.New(m.Policy)
}

func config(cfg adaptertest.Config) fiberlimit.Config {
	native := fiberlimit.Config{
		Key: cfg.Key, Member: cfg.Member, Count: cfg.Count, KeepTicket: cfg.KeepTicket, Headers: cfg.Headers, Logger: cfg.Logger,
		Skip:       adaptertest.Native(cfg.Skip, wrap),
		Cost:       adaptertest.Native(cfg.Cost, wrap),
		Priority:   adaptertest.Native(cfg.Priority, wrap),
		LimiterFor: adaptertest.Native(cfg.LimiterFor, wrap),
	}
	if cfg.OnRefused != nil {
		native.OnRefused = func(c *fiber.Ctx, r reply.Refusal) error { return cfg.OnRefused(wrap(c), r) }
	}
	return native
}

type exchange struct{ c *fiber.Ctx }

func wrap(c *fiber.Ctx) adaptertest.Context { return exchange{c} }

func (x exchange) Request() keyfuncs.Request           { return fiberlimit.Request(x.c) }
func (x exchange) Ticket() *core.Ticket                { return fiberlimit.Ticket(x.c) }
func (x exchange) Header(name string) string           { return x.c.Get(name) }
func (x exchange) Body() string                        { return string(x.c.Body()) }
func (x exchange) Store(key, value string)             { x.c.Locals(key, value) }
func (x exchange) Context() context.Context            { return x.c.UserContext() }
func (x exchange) SetContext(ctx context.Context)      { x.c.SetUserContext(ctx) }
func (x exchange) SetHeader(name, value string)        { x.c.Set(name, value) }
func (x exchange) Reply(status int, body string) error { return x.c.Status(status).SendString(body) }

// EarlyHints writes to the connection, since Fiber v2 has no call for it.
func (x exchange) EarlyHints() {
	_, _ = io.WriteString(x.c.Context().Conn(), "HTTP/1.1 103 Early Hints\r\n\r\n")
}

func (x exchange) Stream(events <-chan string) error {
	x.c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
		for event := range events {
			_, _ = w.WriteString(event)
			_ = w.Flush()
		}
	})
	return nil
}

// Upgrade does the handshake of RFC 6455 itself, since gorilla's needs net/http.
func (x exchange) Upgrade(greeting string) error {
	accept := sha1.Sum([]byte(x.c.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	x.c.Status(fiber.StatusSwitchingProtocols)
	x.c.Set("Upgrade", "websocket")
	x.c.Set("Connection", "Upgrade")
	x.c.Set("Sec-WebSocket-Accept", base64.StdEncoding.EncodeToString(accept[:]))
	x.c.Context().Hijack(func(conn net.Conn) {
		const finalTextFrame = 0x81
		_, _ = conn.Write(append([]byte{finalTextFrame, byte(len(greeting))}, greeting...))
		_, _ = io.Copy(io.Discard, conn)
	})
	return nil
}

func (x exchange) Write(body string) error { return x.c.SendString(body) }

func (x exchange) Proxy(upstream string) error { return proxy.Do(x.c, upstream+x.c.OriginalURL()) }

func (x exchange) Reroute(path string) error {
	x.c.Path(path)
	return x.c.RestartRouting()
}
