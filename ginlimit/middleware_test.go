package ginlimit_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func once(cfg ginlimit.Config) gin.HandlerFunc {
	return ginlimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg)
}

func failures(status int) bool { return status >= 400 }

func hello(c *gin.Context) { c.String(http.StatusOK, "hello") }

func statuses(h http.Handler, targets ...string) (got []int) {
	for _, target := range targets {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		got = append(got, w.Code)
	}
	return got
}

func TestGroupIsLimitedByRouteInUse(t *testing.T) {
	r := gin.New()
	r.GET("/free", hello)
	api := r.Group("/api", once(ginlimit.Config{Key: keyfuncs.Route()}))
	api.GET("/users/:id", hello)
	api.GET("/teams", hello)
	assert.Equal(t, []int{200, 429, 200, 200, 200}, statuses(r, "/api/users/1", "/api/users/2", "/api/teams", "/free", "/free"))
}

func TestErrorLeftToOuterMiddlewareCounts(t *testing.T) {
	r := gin.New()
	r.Use(func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.Status(http.StatusUnauthorized)
		}
	}, once(ginlimit.Config{Count: failures}))
	r.GET("/", func(c *gin.Context) { _ = c.Error(errors.New("wrong password")) })
	assert.Equal(t, []int{401, 429}, statuses(r, "/", "/"))
}

func TestOnRefusedNeedNotAbort(t *testing.T) {
	r := gin.New()
	r.GET("/", once(ginlimit.Config{OnRefused: func(*gin.Context, reply.Refusal) {}}), hello)
	assert.Equal(t, []int{200, 429}, statuses(r, "/", "/"))
}

func TestRefusedCheckStopsTheChain(t *testing.T) {
	check, calls := ginlimit.NewCheck(core.FixedWindow(1, time.Hour), ginlimit.Config{}), 0
	r := gin.New()
	r.GET("/", func(c *gin.Context) { check(c, "alice", 1) }, func(*gin.Context) { calls++ })
	assert.Equal(t, []int{200, 429}, statuses(r, "/", "/"))
	assert.Equal(t, 1, calls)
}

func TestStreamUnderCount(t *testing.T) {
	r := gin.New()
	r.GET("/", once(ginlimit.Config{Count: failures}), func(c *gin.Context) {
		c.Stream(func(io.Writer) bool {
			c.SSEvent("tick", "1")
			return false
		})
	})
	server := httptest.NewServer(r)
	defer server.Close()
	res, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	assert.Equal(t, "event:tick\ndata:1\n\n", string(body))
}

func TestKeyFuncFindsNoKeyUnderAnotherAdapter(t *testing.T) {
	req := httptest.NewRequest(http.MethodGet, "/", nil)
	assert.Empty(t, ginlimit.KeyFunc(func(*gin.Context) string { return "k" })(nethttp.Request(req)))
	assert.Empty(t, nethttp.KeyFunc(func(*http.Request) string { return "k" })(ginlimit.Request(&gin.Context{Request: req})))
}
