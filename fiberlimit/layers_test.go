package fiberlimit_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
	"github.com/gofiber/fiber/v2/middleware/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/keyfuncs"
)

func TestLateHeadersStayOutOfAnInnerCache(t *testing.T) {
	app, calls := fiber.New(), 0
	app.Use(fiberlimit.NewWithConfig(core.FixedWindow(10, time.Hour), fiberlimit.Config{Headers: reply.Late}))
	app.Use(cache.New(cache.Config{StoreResponseHeaders: true}))
	app.Get("/", func(c *fiber.Ctx) error {
		calls++
		return hello(c)
	})
	for _, want := range []string{"9", "8", "7"} {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), -1)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, []string{want}, res.Header.Values("X-RateLimit-Remaining"))
	}
	assert.Equal(t, 1, calls)
}

func TestCountLeavesATimeoutToOuterMiddleware(t *testing.T) {
	app := fiber.New()
	app.Use(timeout.NewWithContext(func(c *fiber.Ctx) error { return c.Next() }, time.Millisecond))
	app.Use(once(fiberlimit.Config{Count: func(int) bool { return false }}))
	app.Get("/", func(c *fiber.Ctx) error {
		<-c.UserContext().Done()
		return c.UserContext().Err()
	})
	assert.Equal(t, []int{408, 429}, statuses(t, app, "/", "/"))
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
		t.Setenv("FIBER_PREFORK_CHILD", c.child)
		statuses(t, app, "/", "/")
		assert.Equal(t, c.warnings, strings.Count(log.String(), "Redis"))
	}
}

func TestReplyHeadersInAnyCaseWithoutNormalizing(t *testing.T) {
	app := fiber.New(fiber.Config{DisableHeaderNormalizing: true})
	app.Use(func(c *fiber.Ctx) error {
		c.Set("cache-control", "public")
		c.Set("CDN-Cache-Control", "max-age=300")
		return c.Next()
	}, once(fiberlimit.Config{Headers: reply.Late}), func(c *fiber.Ctx) error {
		c.Set("X-RateLimit-Remaining", "50")
		return nil
	})
	for _, want := range [][]string{{"public", "max-age=300"}, {"no-store"}} {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), -1)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, want, append(res.Header.Values("Cache-Control"), res.Header.Values("CDN-Cache-Control")...))
		assert.Equal(t, []string{"0"}, res.Header.Values("X-RateLimit-Remaining"))
	}
}

func TestRestartRoutingChargesTwiceUnlessSkipped(t *testing.T) {
	type restarted struct{}
	skip := func(c *fiber.Ctx) bool { return c.Locals(restarted{}) != nil }
	for want, cfg := range map[int]fiberlimit.Config{429: {}, 200: {Skip: skip}} {
		app := fiber.New()
		app.Use(once(cfg))
		app.Get("/new", hello)
		app.Get("/old", func(c *fiber.Ctx) error {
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
			res, err := app.Test(req, -1)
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
