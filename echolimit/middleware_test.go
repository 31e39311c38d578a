package echolimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func once(cfg echolimit.Config) echo.MiddlewareFunc {
	return echolimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg)
}

func hello(c echo.Context) error { return c.String(http.StatusOK, "hello") }

func statuses(h http.Handler, targets ...string) (got []int) {
	for _, target := range targets {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		got = append(got, w.Code)
	}
	return got
}

func TestGroupIsLimitedByRouteInUse(t *testing.T) {
	e := echo.New()
	e.GET("/free", hello)
	api := e.Group("/api", once(echolimit.Config{Key: keyfuncs.Route()}))
	api.GET("/users/:id", hello)
	api.GET("/teams", hello)
	assert.Equal(t, []int{200, 429, 200, 200, 200}, statuses(e, "/api/users/1", "/api/users/2", "/api/teams", "/free", "/free"))
}

func TestRouteInPreIsTheRoot(t *testing.T) {
	e := echo.New()
	e.Pre(once(echolimit.Config{Key: keyfuncs.Route()}))
	e.GET("/a", hello)
	e.GET("/b", hello)
	assert.Equal(t, []int{200, 429}, statuses(e, "/a", "/b"))
}

func TestCountSeesWhatBecomesOfAnError(t *testing.T) {
	for name, tc := range map[string]struct {
		outer func(c echo.Context, err error) error
		want  int
	}{
		"passed on": {func(_ echo.Context, err error) error { return err }, 401},
		"replaced":  {func(echo.Context, error) error { return echo.ErrForbidden }, 403},
		"answered":  {func(c echo.Context, _ error) error { return c.Redirect(303, "/login") }, 303},
		"rendered and passed on": {func(c echo.Context, err error) error {
			c.Error(err)
			return fmt.Errorf("logged: %w", err)
		}, 401},
	} {
		t.Run(name, func(t *testing.T) {
			var seen []int
			e := echo.New()
			e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c echo.Context) error {
					err := next(c)
					assert.ErrorIs(t, err, echo.ErrUnauthorized)
					return tc.outer(c, err)
				}
			}, once(echolimit.Config{Count: func(status int) bool {
				seen = append(seen, status)
				return false
			}}))
			e.GET("/", func(echo.Context) error { return echo.ErrUnauthorized })
			assert.Equal(t, []int{tc.want, tc.want}, statuses(e, "/", "/"))
			assert.Equal(t, []int{tc.want, tc.want}, seen)
		})
	}
}

func TestRefusalShowsInEchosResponse(t *testing.T) {
	var logged []int
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			defer func() { logged = append(logged, c.Response().Status) }()
			return next(c)
		}
	}, once(echolimit.Config{}))
	e.GET("/", hello)
	statuses(e, "/", "/")
	assert.Equal(t, []int{200, 429}, logged)
}

func TestKeyFuncFindsNoKeyUnderAnotherAdapter(t *testing.T) {
	key := echolimit.KeyFunc(func(echo.Context) string { return "k" })
	assert.Empty(t, key(nethttp.Request(httptest.NewRequest(http.MethodGet, "/", nil))))
}

func TestOuterMiddlewareGetsItsWriterBack(t *testing.T) {
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			defer func() { assert.IsType(t, &httptest.ResponseRecorder{}, c.Response().Writer) }()
			return next(c)
		}
	}, once(echolimit.Config{
		Count:     func(int) bool { return true },
		OnRefused: func(echo.Context, reply.Refusal) error { return nil },
	}))
	e.GET("/", hello)
	assert.Equal(t, []int{200, 429}, statuses(e, "/", "/"))
}

func TestCountSeesErrorsBehindAWriterWithoutUnwrap(t *testing.T) {
	var seen []int
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Response().Writer = struct{ http.ResponseWriter }{c.Response().Writer}
			return next(c)
		}
	}, once(echolimit.Config{Count: func(status int) bool {
		seen = append(seen, status)
		return false
	}}))
	e.GET("/login", func(echo.Context) error { return echo.ErrUnauthorized })
	assert.Equal(t, []int{404, 401}, statuses(e, "/none", "/login"))
	assert.Equal(t, []int{404, 401}, seen)
}
