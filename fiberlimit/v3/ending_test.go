package fiberlimit_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit/v3"
)

// underEachHolder runs test with middleware that holds something for a request, and a count of those.
func underEachHolder(t *testing.T, test func(t *testing.T, limit fiber.Handler, held func() int)) {
	t.Run("gate", func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 2})
		test(t, fiberlimit.New(gate), func() int { return gate.Stats().Running })
	})
	t.Run("in flight", func(t *testing.T) {
		l := core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(2)}})
		oneKey := fiberlimit.KeyFunc(func(fiber.Ctx) string { return "k" })
		test(t, fiberlimit.NewWithConfig(l, fiberlimit.Config{Key: oneKey}), func() int {
			usage, _ := l.Usage(t.Context(), "k") // Memory cannot fail.
			return int(usage[0].Used)
		})
	})
}

// statusFrom makes one request of handler, and returns when the reply's header has come.
func statusFrom(t *testing.T, handler fasthttp.RequestHandler) int {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { ln.Close() })
	go func() { _ = fasthttp.Serve(ln, handler) }()
	res, err := http.Get("http://" + ln.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { res.Body.Close() })
	return res.StatusCode
}

func becomesFree(t *testing.T, held func() int) {
	t.Helper()
	assert.Eventually(t, func() bool { return held() == 0 }, 30*time.Second, time.Millisecond)
}

func TestTimedOutRequestEndsWhenItsHandlerDoes(t *testing.T) {
	next, soon := func(c fiber.Ctx) error { return c.Next() }, timeout.Config{Timeout: 200 * time.Millisecond}
	for name, mount := range map[string]func(app *fiber.App, limit, handler fiber.Handler) fasthttp.RequestHandler{
		"Fiber's timeout outside": func(app *fiber.App, limit, handler fiber.Handler) fasthttp.RequestHandler {
			app.Get("/", timeout.New(next, soon), limit, handler)
			return app.Handler()
		},
		"Fiber's timeout inside": func(app *fiber.App, limit, handler fiber.Handler) fasthttp.RequestHandler {
			app.Get("/", limit, timeout.New(handler, soon))
			return app.Handler()
		},
		"fasthttp's timeout outside": func(app *fiber.App, limit, handler fiber.Handler) fasthttp.RequestHandler {
			app.Get("/", limit, handler)
			return fasthttp.TimeoutWithCodeHandler(app.Handler(), soon.Timeout, "", http.StatusServiceUnavailable)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
				running, finish := make(chan *fasthttp.RequestCtx, 1), make(chan struct{})
				assert.Equal(t, 503, statusFrom(t, mount(fiber.New(), limit, func(c fiber.Ctx) error {
					running <- c.RequestCtx()
					<-finish
					return c.SendStream(strings.NewReader("a stream that nobody will send"))
				})))
				defer runtime.KeepAlive(<-running) // so that the garbage collector is not what frees it
				time.Sleep(50 * time.Millisecond)
				assert.Equal(t, 1, held())
				close(finish)
				becomesFree(t, held)
			})
		})
	}
}

func TestRequestEndsThoughItsHandlerCallsTimeoutError(t *testing.T) {
	underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
		app := fiber.New()
		app.Get("/", limit, func(c fiber.Ctx) error {
			c.RequestCtx().TimeoutError("too slow")
			return c.SendStream(strings.NewReader("a stream that nobody will send"))
		})
		assert.Equal(t, 408, statusFrom(t, app.Handler()))
		assert.Zero(t, held())
	})
}

// Fiber's own event streams abandon their context too, and never take it back.
func TestEventStreamRunsUntilItEnds(t *testing.T) {
	underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
		app, finish := fiber.New(), make(chan struct{})
		app.Get("/", limit, sse.New(sse.Config{Retry: time.Second, Handler: func(fiber.Ctx, *sse.Stream) error {
			<-finish
			return nil
		}}))
		assert.Equal(t, 200, statusFrom(t, app.Handler()))
		assert.Equal(t, 1, held())
		close(finish)
		becomesFree(t, held)
	})
}

func TestTimedOutRequestEndsThoughAnEventStreamReusesItsContext(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Then a pool hands out what was put back last.
	underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
		app, finish := fiber.New(), make(chan struct{})
		app.Get("/", limit, timeout.New(func(fiber.Ctx) error {
			<-finish
			return nil
		}, timeout.Config{Timeout: time.Millisecond}))
		assert.Equal(t, 503, statusFrom(t, app.Handler()))
		time.Sleep(500 * time.Millisecond) // By then the polls are far apart.
		close(finish)
		time.Sleep(time.Millisecond)
		stream := app.AcquireCtx(new(fasthttp.RequestCtx))
		defer runtime.KeepAlive(stream)
		stream.Abandon()
		becomesFree(t, func() int {
			runtime.GC()
			return held()
		})
	})
}

func TestStreamEndsUnderTheAdaptorForNetHTTP(t *testing.T) {
	underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
		app, w := fiber.New(), httptest.NewRecorder()
		app.Get("/", limit, func(c fiber.Ctx) error { return c.SendStream(strings.NewReader("a stream")) })
		adaptor.FiberApp(app)(w, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, "a stream", w.Body.String())
		assert.Zero(t, held())
	})
}

func TestRequestInsideATimeoutEndsAtOnceWithItsHandler(t *testing.T) {
	underEachHolder(t, func(t *testing.T, limit fiber.Handler, held func() int) {
		app, finish, heldAfter := fiber.New(), make(chan struct{}), make(chan int)
		app.Get("/", timeout.New(func(c fiber.Ctx) error {
			defer func() { heldAfter <- held() }()
			return c.Next()
		}, timeout.Config{Timeout: 100 * time.Millisecond}), limit, func(fiber.Ctx) error {
			<-finish
			return nil
		})
		assert.Equal(t, 503, statusFrom(t, app.Handler()))
		close(finish)
		assert.Zero(t, <-heldAfter)
	})
}
