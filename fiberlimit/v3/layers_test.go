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
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/fiberlimit/v3"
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
