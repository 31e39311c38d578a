package fiberlimit_test

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/cache"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/fiberlimit/v3"
	"github.com/sluice/sluice/keyfuncs"
)

func TestLateHeadersStayOutOfAnInnerCache(t *testing.T) {
	app, calls := fiber.New(), 0
	app.Use(fiberlimit.NewWithConfig(core.FixedWindow(10, time.Hour), fiberlimit.Config{Headers: reply.Late}))
	app.Use(cache.New(cache.Config{StoreResponseHeaders: true}))
	app.Get("/", func(c fiber.Ctx) error {
		calls++
		return hello(c)
	})
	for _, want := range []string{"9", "8", "7"} {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, []string{want}, res.Header.Values("X-RateLimit-Remaining"))
	}
	assert.Equal(t, 1, calls)
}

// On real time, a busy processor could time a request out before the limiter has seen it.
func TestCountLeavesATimeoutToOuterMiddleware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := fiber.New()
		app.Use(timeout.New(func(c fiber.Ctx) error { return c.Next() }, timeout.Config{Timeout: time.Second}))
		app.Use(once(fiberlimit.Config{Count: func(int) bool { return false }}))
		app.Get("/", func(c fiber.Ctx) error {
			<-c.Context().Done()
			return c.Context().Err()
		})
		for _, want := range []int{503, 429} {
			var native fasthttp.RequestCtx
			app.Handler()(&native)
			synctest.Wait() // The handler outlives its reply.
			assert.Equal(t, want, cmp.Or(native.LastTimeoutErrorResponse(), &native.Response).StatusCode())
		}
	})
}

func TestPreforkOnMemoryWarnsOnce(t *testing.T) {
	elsewhere := struct{ core.Store }{core.NewMemoryStore(core.MemoryConfig{})}
	for _, c := range []struct {
		child    string
		store    core.Store
		warnings int
	}{{"1", nil, 1}, {"1", elsewhere, 0}, {"", nil, 0}} {
		var log strings.Builder
		limiter := core.MustNew(core.Config{Name: "api", Store: c.store, Limits: []core.Limit{core.Daily(5, nil)}})
		app := fiber.New()
		app.Get("/", fiberlimit.NewWithConfig(limiter, fiberlimit.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}), hello)
		t.Setenv("FASTHTTP_PREFORK_CHILD", c.child)
		statuses(t, app, "/", "/")
		assert.Equal(t, c.warnings, strings.Count(log.String(), "Redis"))
	}
}

func TestInnerTimeoutsReplyIsCountedAndGetsLateHeaders(t *testing.T) {
	app, release := fiber.New(), make(chan struct{})
	defer close(release)
	app.Use(once(fiberlimit.Config{Headers: reply.Late, Count: func(status int) bool { return status >= 400 }}))
	app.Get("/", timeout.New(func(c fiber.Ctx) error {
		c.Set("Slow", "very")
		<-release
		return nil
	}, timeout.Config{Timeout: 10 * time.Millisecond}))
	for _, want := range []int{503, 429} {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, want, res.StatusCode)
		assert.Equal(t, "0", res.Header.Get("X-RateLimit-Remaining"))
	}
}

func TestReplyHeadersInAnyCaseWithoutNormalizing(t *testing.T) {
	app := fiber.New(fiber.Config{DisableHeaderNormalizing: true})
	app.Use(func(c fiber.Ctx) error {
		c.Set("cache-control", "public")
		c.Set("CDN-Cache-Control", "max-age=300")
		return c.Next()
	}, once(fiberlimit.Config{Headers: reply.Late}), func(c fiber.Ctx) error {
		c.Set("X-RateLimit-Remaining", "50")
		return nil
	})
	for _, want := range [][]string{{"public", "max-age=300"}, {"no-store"}} {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, want, append(res.Header.Values("Cache-Control"), res.Header.Values("CDN-Cache-Control")...))
		assert.Equal(t, []string{"0"}, res.Header.Values("X-RateLimit-Remaining"))
	}
}

func TestRestartRoutingChargesTwiceUnlessSkipped(t *testing.T) {
	type restarted struct{}
	skip := func(c fiber.Ctx) bool { return c.Locals(restarted{}) != nil }
	for want, cfg := range map[int]fiberlimit.Config{429: {}, 200: {Skip: skip}} {
		app := fiber.New()
		app.Use(once(cfg))
		app.Get("/new", hello)
		app.Get("/old", func(c fiber.Ctx) error {
			c.Locals(restarted{}, true)
			c.Path("/new")
			return c.RestartRouting()
		})
		assert.Equal(t, []int{want}, statuses(t, app, "/old"))
	}
}

func TestIdempotencyReplaysARefusalUnlessItIsInside(t *testing.T) {
	for want, inside := range map[int]bool{429: false, 200: true} {
		limiter := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(5, time.Hour)}})
		first, second := idempotency.New(), fiberlimit.NewWithConfig(limiter, fiberlimit.Config{Key: keyfuncs.Global()})
		if inside {
			first, second = second, first
		}
		app := fiber.New()
		app.Post("/", first, second, hello)
		post := func() int {
			req := httptest.NewRequest(http.MethodPost, "/", nil)
			req.Header.Set("X-Idempotency-Key", strings.Repeat("k", 36))
			res, err := app.Test(req, fiber.TestConfig{})
			require.NoError(t, err)
			defer res.Body.Close()
			return res.StatusCode
		}
		require.NoError(t, limiter.Block(t.Context(), "global", time.Hour))
		assert.Equal(t, 429, post())
		require.NoError(t, limiter.Reset(t.Context(), "global"))
		assert.Equal(t, want, post())
	}
}

func TestEndSendsTheHeadersUnlessTheyAreLate(t *testing.T) {
	for style, want := range map[reply.Headers]string{reply.Late: "", reply.XRateLimit: "0"} {
		app := fiber.New()
		app.Get("/", once(fiberlimit.Config{Headers: style}), func(c fiber.Ctx) error { return c.End() })
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, want, res.Header.Get("X-RateLimit-Remaining"))
	}
}

func TestCountIsNotGivenAStatusThatAnOuterTimeoutReplaced(t *testing.T) {
	for name, tc := range map[string]struct {
		takes time.Duration // of the timeout's 2 s
		err   error
		sent  int
		seen  []int
	}{
		"in time":               {time.Second, nil, 200, []int{200}},
		"an error in time":      {time.Second, fiber.ErrNotFound, 404, []int{404}},
		"late":                  {3 * time.Second, nil, 408, nil},
		"a late error":          {3 * time.Second, fiber.ErrNotFound, 408, nil},
		"woken by the deadline": {0, nil, 408, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var seen []int
			app := fiber.New()
			app.Use(timeout.New(func(c fiber.Ctx) error { return c.Next() }, timeout.Config{
				Timeout:   2 * time.Second,
				OnTimeout: func(c fiber.Ctx) error { return c.SendStatus(fiber.StatusRequestTimeout) },
			}))
			app.Use(once(fiberlimit.Config{Count: func(status int) bool {
				seen = append(seen, status)
				return false
			}}))
			app.Get("/", func(c fiber.Ctx) error {
				if time.Sleep(tc.takes); tc.takes == 0 {
					<-c.Context().Done()
				}
				return tc.err
			})
			var native fasthttp.RequestCtx
			app.Handler()(&native)
			time.Sleep(time.Minute) // The handler outlives its reply.
			synctest.Wait()
			assert.Equal(t, tc.sent, cmp.Or(native.LastTimeoutErrorResponse(), &native.Response).StatusCode(), name)
			assert.Equal(t, tc.seen, seen, name)
		})
	}
}
