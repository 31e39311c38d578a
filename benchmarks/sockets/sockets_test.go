// Package sockets checks InFlight with real WebSocket libraries. It is in this module
// so that those stay out of users' module graphs.
package sockets

import (
	"context"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	fastsocket "github.com/fasthttp/websocket"
	"github.com/gin-gonic/gin"
	fiber2 "github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"
	gorilla "github.com/gorilla/websocket"
	echo4 "github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	echolimit4 "github.com/sluice/sluice/echolimit"
	echolimit5 "github.com/sluice/sluice/echolimit/v5"
	fiberlimit2 "github.com/sluice/sluice/fiberlimit"
	fiberlimit3 "github.com/sluice/sluice/fiberlimit/v3"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/nethttp"
)

type socket interface {
	ReadMessage() (kind int, data []byte, err error)
	WriteMessage(kind int, data []byte) error
	Close() error
}

func echo(s socket) {
	defer s.Close()
	for kind, data, err := s.ReadMessage(); err == nil; kind, data, err = s.ReadMessage() {
		_ = s.WriteMessage(kind, data) // The next read fails too.
	}
}

// Each of these hands its socket to a goroutine, and returns.

func withGorilla(w http.ResponseWriter, r *http.Request) {
	if conn, err := new(gorilla.Upgrader).Upgrade(w, r, nil); err == nil {
		go echo(conn)
	}
}

func withCoder(w http.ResponseWriter, r *http.Request) {
	conn, err := coder.Accept(w, r, nil)
	if err != nil {
		return
	}
	go func() {
		defer func() { _ = conn.CloseNow() }()
		ctx := context.Background()
		for kind, data, err := conn.Read(ctx); err == nil; kind, data, err = conn.Read(ctx) {
			_ = conn.Write(ctx, kind, data)
		}
	}()
}

func withFasthttp(c *fasthttp.RequestCtx) error {
	return new(fastsocket.FastHTTPUpgrader).Upgrade(c, func(conn *fastsocket.Conn) { go echo(conn) })
}

type server func(*core.Limiter, net.Listener) error

func servers() map[string]server {
	gin.SetMode(gin.ReleaseMode)
	all := map[string]server{
		"Fiber v2": func(l *core.Limiter, ln net.Listener) error {
			app := fiber2.New(fiber2.Config{DisableStartupMessage: true})
			app.Server().KeepHijackedConns = true
			app.Get("/", fiberlimit2.New(l), func(c *fiber2.Ctx) error { return withFasthttp(c.Context()) })
			return app.Listener(ln)
		},
		"Fiber v3": func(l *core.Limiter, ln net.Listener) error {
			app := fiber3.New()
			app.Server().KeepHijackedConns = true
			app.Get("/", fiberlimit3.New(l), func(c fiber3.Ctx) error { return withFasthttp(c.RequestCtx()) })
			return app.Listener(ln, fiber3.ListenConfig{DisableStartupMessage: true})
		},
	}
	for library, handler := range map[string]http.HandlerFunc{"gorilla": withGorilla, "coder": withCoder} {
		all["net/http, "+library] = func(l *core.Limiter, ln net.Listener) error { return http.Serve(ln, nethttp.New(l)(handler)) }
		all["Gin, "+library] = func(l *core.Limiter, ln net.Listener) error {
			r := gin.New()
			r.GET("/", ginlimit.New(l), gin.WrapH(handler))
			return http.Serve(ln, r)
		}
		all["Gin, rerouted, "+library] = func(l *core.Limiter, ln net.Listener) error {
			r := gin.New()
			r.Use(ginlimit.New(l))
			r.GET("/new", gin.WrapH(handler))
			r.GET("/", func(c *gin.Context) {
				c.Request.URL.Path = "/new"
				r.HandleContext(c)
			})
			return http.Serve(ln, r)
		}
		all["Echo v4, "+library] = func(l *core.Limiter, ln net.Listener) error {
			e := echo4.New()
			e.GET("/", echo4.WrapHandler(handler), echolimit4.New(l))
			return http.Serve(ln, e)
		}
		all["Echo v5, "+library] = func(l *core.Limiter, ln net.Listener) error {
			e := echo5.New()
			e.GET("/", echo5.WrapHandler(handler), echolimit5.New(l))
			return http.Serve(ln, e)
		}
	}
	return all
}

func TestSocketThatIsHandedToAGoroutineHoldsItsPermitUntilItCloses(t *testing.T) {
	for name, serve := range servers() {
		t.Run(name, func(t *testing.T) {
			l := core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(2)}})
			ln, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer ln.Close()
			go func() { _ = serve(l, ln) }() // It ends with the listener.

			for range 2 {
				open := openFive(t, "ws://"+ln.Addr().String())
				assert.Len(t, open, 2)
				for _, s := range open {
					require.NoError(t, s.Close())
				}
				require.Eventually(t, func() bool {
					usage, err := l.Usage(t.Context(), "127.0.0.1")
					return err == nil && usage[0].Used == 0
				}, 30*time.Second, time.Millisecond)
			}
		})
	}
}

// openFive returns the sockets that opened, each of which has been seen to work.
func openFive(t *testing.T, url string) (open []socket) {
	for range 5 {
		conn, res, err := gorilla.DefaultDialer.Dial(url, nil)
		require.NotNil(t, res, "%v", err)
		res.Body.Close()
		if err != nil {
			require.Equal(t, http.StatusTooManyRequests, res.StatusCode)
			continue
		}
		require.NoError(t, conn.WriteMessage(gorilla.TextMessage, []byte("hello")))
		_, data, err := conn.ReadMessage()
		require.NoError(t, err)
		require.Equal(t, "hello", string(data))
		open = append(open, conn)
		runtime.GC() // which must not pass for a close
	}
	return open
}
