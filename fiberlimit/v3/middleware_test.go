package fiberlimit_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit/v3"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func once(cfg fiberlimit.Config) fiber.Handler {
	return fiberlimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg)
}

func hello(c fiber.Ctx) error { return c.SendString("hello") }

func status(t *testing.T, app *fiber.App, target string, header http.Header) int {
	t.Helper()
	req := httptest.NewRequest(http.MethodGet, target, nil)
	req.Header = header
	res, err := app.Test(req, fiber.TestConfig{})
	require.NoError(t, err)
	defer res.Body.Close()
	return res.StatusCode
}

func statuses(t *testing.T, app *fiber.App, targets ...string) (got []int) {
	t.Helper()
	for _, target := range targets {
		got = append(got, status(t, app, target, http.Header{}))
	}
	return got
}

func TestRouteInAGroupIsItsMountPoint(t *testing.T) {
	app := fiber.New()
	app.Get("/free", hello)
	api := app.Group("/api", once(fiberlimit.Config{Key: keyfuncs.Route()}))
	api.Get("/users", hello)
	api.Get("/teams", hello)
	assert.Equal(t, []int{200, 429, 200}, statuses(t, app, "/api/users", "/api/teams", "/free"))
}

func TestRouteIgnoresCaseAndTrailingSlash(t *testing.T) {
	app := fiber.New()
	app.Get("/u/:id", once(fiberlimit.Config{Key: keyfuncs.Route()}), hello)
	assert.Equal(t, []int{200, 429}, statuses(t, app, "/u/1", "/U/1/"))
}

func TestProxyHeaderSettingIsNotBelieved(t *testing.T) {
	app := fiber.New(fiber.Config{ProxyHeader: "X-Real-Ip"})
	app.Get("/", once(fiberlimit.Config{}), hello)
	assert.Equal(t, 200, status(t, app, "/", http.Header{"X-Real-Ip": {"198.51.100.7"}}))
	assert.Equal(t, 429, status(t, app, "/", http.Header{"X-Real-Ip": {"198.51.100.8"}}))
}

func TestHeaderNamesInAnyCaseWithoutNormalizing(t *testing.T) {
	var keys []string
	key := keyfuncs.Join(keyfuncs.Header("X-Api-Key"), keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"any"}, Hops: 1}))
	app := fiber.New(fiber.Config{DisableHeaderNormalizing: true})
	app.Get("/", func(c fiber.Ctx) error {
		keys = append(keys, key(fiberlimit.Request(c)))
		return nil
	})
	// Names are sent in sorted order, so the proxy's lower-case line comes last.
	status(t, app, "/", http.Header{"X-API-KEY": {"k"}, "X-Forwarded-For": {"203.0.113.9"}, "x-forwarded-for": {"198.51.100.7"}})
	assert.Equal(t, []string{"k|198.51.100.7"}, keys)
}

func TestRequestStringsSurviveReusedBuffers(t *testing.T) {
	var kept []string
	app := fiber.New()
	app.Get("/", func(c fiber.Ctx) error {
		r := fiberlimit.Request(c)
		kept = []string{r.Header("K"), r.Query("k"), r.Cookie("k")}
		clear(c.Request().Header.Peek("K"))
		clear(c.Request().URI().QueryArgs().Peek("k"))
		clear(c.Request().Header.Cookie("k"))
		return nil
	})
	status(t, app, "/?k=bbb", http.Header{"K": {"aaa"}, "Cookie": {"k=ccc"}})
	assert.Equal(t, []string{"aaa", "bbb", "ccc"}, kept)
}

func TestCountRunsTheRightErrorHandlerOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		handler fiber.ErrorHandler
		want    int
	}{
		"default": {fiber.DefaultErrorHandler, 401},
		"custom":  {func(c fiber.Ctx, _ error) error { return c.SendStatus(403) }, 403},
		"failing": {func(fiber.Ctx, error) error { return errors.New("no template") }, 500},
	} {
		t.Run(name, func(t *testing.T) {
			var seen []int
			calls := 0
			mounted := fiber.New(fiber.Config{ErrorHandler: func(c fiber.Ctx, err error) error {
				calls++
				return tc.handler(c, err)
			}})
			mounted.Get("/login", func(fiber.Ctx) error { return fiber.ErrUnauthorized })
			app := fiber.New()
			app.Use(once(fiberlimit.Config{Count: func(status int) bool {
				seen = append(seen, status)
				return true
			}}))
			app.Use("/api", mounted)
			assert.Equal(t, []int{tc.want, 429}, statuses(t, app, "/api/login", "/api/login"))
			assert.Equal(t, []int{tc.want}, seen)
			assert.Equal(t, 1, calls)
		})
	}
}

func TestKeyFuncFindsNoKeyUnderAnotherAdapter(t *testing.T) {
	key := fiberlimit.KeyFunc(func(fiber.Ctx) string { return "k" })
	assert.Empty(t, key(nethttp.Request(httptest.NewRequest(http.MethodGet, "/", nil))))
}
