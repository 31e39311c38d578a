package echolimit_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/labstack/echo/v5"
	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit/v5"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func once(cfg echolimit.Config) echo.MiddlewareFunc {
	return echolimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg)
}

func hello(c *echo.Context) error { return c.String(http.StatusOK, "hello") }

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
		outer func(c *echo.Context, err error) error
		want  int
	}{
		"passed on": {func(_ *echo.Context, err error) error { return err }, 401},
		"replaced":  {func(*echo.Context, error) error { return echo.ErrForbidden }, 403},
		"answered":  {func(c *echo.Context, _ error) error { return c.Redirect(303, "/login") }, 303},
		"rendered and passed on": {func(c *echo.Context, err error) error {
			c.Echo().HTTPErrorHandler(c, err)
			return fmt.Errorf("logged: %w", err)
		}, 401},
	} {
		t.Run(name, func(t *testing.T) {
			var seen []int
			e := echo.New()
			e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c *echo.Context) error {
					err := next(c)
					assert.ErrorIs(t, err, echo.ErrUnauthorized)
					return tc.outer(c, err)
				}
			}, once(echolimit.Config{Count: func(status int) bool {
				seen = append(seen, status)
				return false
			}}))
			e.GET("/", func(*echo.Context) error { return echo.ErrUnauthorized })
			assert.Equal(t, []int{tc.want, tc.want}, statuses(e, "/", "/"))
			assert.Equal(t, []int{tc.want, tc.want}, seen)
		})
	}
}

func TestRefusalShowsInEchosResponse(t *testing.T) {
	var logged []int
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			defer func() { logged = append(logged, c.Response().(*echo.Response).Status) }()
			return next(c)
		}
	}, once(echolimit.Config{}))
	e.GET("/", hello)
	statuses(e, "/", "/")
	assert.Equal(t, []int{200, 429}, logged)
}

func TestKeyFuncFindsNoKeyUnderAnotherAdapter(t *testing.T) {
	key := echolimit.KeyFunc(func(*echo.Context) string { return "k" })
	assert.Empty(t, key(nethttp.Request(httptest.NewRequest(http.MethodGet, "/", nil))))
}

func TestCountSeesAStatusSetOnEchosResponse(t *testing.T) {
	wrapping := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			c.SetResponse(unwrapping{c.Response()})
			return next(c)
		}
	}
	for _, outer := range [][]echo.MiddlewareFunc{nil, {wrapping}} {
		e := echo.New()
		e.Use(append(outer, once(echolimit.Config{Count: func(status int) bool { return status == http.StatusUnauthorized }}))...)
		e.GET("/", func(c *echo.Context) error {
			res, _ := echo.UnwrapResponse(c.Response())
			res.Status = http.StatusUnauthorized
			_, err := c.Response().Write([]byte("no"))
			return err
		})
		assert.Equal(t, []int{401, 429}, statuses(e, "/", "/"))
	}
}

type unwrapping struct{ http.ResponseWriter }

func (w unwrapping) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestCountSeesTheStatusOfAnAutomaticHEAD(t *testing.T) {
	for _, handler := range []echo.HandlerFunc{
		func(c *echo.Context) error { return c.String(http.StatusUnauthorized, "no") },
		func(*echo.Context) error { return echo.ErrUnauthorized },
	} {
		e := echo.NewWithConfig(echo.Config{Router: echo.NewRouter(echo.RouterConfig{AutoHandleHEAD: true})})
		e.GET("/", handler, once(echolimit.Config{Count: func(status int) bool { return status == http.StatusUnauthorized }}))
		for _, want := range []int{401, 429} {
			w := httptest.NewRecorder()
			e.ServeHTTP(w, httptest.NewRequest(http.MethodHead, "/", nil))
			assert.Equal(t, want, w.Code)
		}
	}
}

func TestAnOuterWriterNeedNotBeComparable(t *testing.T) {
	type writer struct {
		unwrapping
		_ func()
	}
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			c.SetResponse(writer{unwrapping: unwrapping{c.Response()}})
			return next(c)
		}
	}, once(echolimit.Config{KeepTicket: true}))
	e.GET("/", hello)
	assert.Equal(t, []int{200, 429}, statuses(e, "/", "/"))
}

// These have no Unwrap.
type (
	embedding struct{ http.ResponseWriter }
	hiding    struct{ w http.ResponseWriter }
)

func (h hiding) Header() http.Header         { return h.w.Header() }
func (h hiding) Write(p []byte) (int, error) { return h.w.Write(p) }
func (h hiding) WriteHeader(status int)      { h.w.WriteHeader(status) }

func TestCountSeesErrorsBehindAWriterWithoutUnwrap(t *testing.T) {
	errNoAccount := errors.New("no such account") // which only the error handler knows for a 403
	type writer = http.ResponseWriter
	all := []int{404, 401, 403}
	for name, tc := range map[string]struct {
		wrap func(writer) writer
		want []int
	}{
		"embedding":        {func(w writer) writer { return embedding{w} }, all},
		"several":          {func(w writer) writer { return &embedding{unwrapping{&embedding{w}}} }, all},
		"embedding Echo's": {func(w writer) writer { return struct{ *echo.Response }{w.(*echo.Response)} }, all},
		"hiding":           {func(w writer) writer { return hiding{w} }, all[:2]},
	} {
		for _, restores := range []bool{false, true} {
			var seen []int
			e := echo.New()
			e.HTTPErrorHandler = func(c *echo.Context, err error) {
				if errors.Is(err, errNoAccount) {
					err = echo.ErrForbidden
				}
				echo.DefaultHTTPErrorHandler(false)(c, err)
			}
			e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c *echo.Context) error {
					original := c.Response()
					c.SetResponse(tc.wrap(original))
					err := next(c)
					assert.Error(t, err, "outer middleware must still get the error")
					if restores {
						c.SetResponse(original)
					}
					return err
				}
			}, once(echolimit.Config{Count: func(status int) bool {
				seen = append(seen, status)
				return false
			}}))
			e.GET("/login", func(*echo.Context) error { return echo.ErrUnauthorized })
			e.GET("/account", func(*echo.Context) error { return errNoAccount })
			assert.Equal(t, all, statuses(e, "/none", "/login", "/account"), name)
			assert.Equal(t, tc.want, seen, name)
		}
	}
}
