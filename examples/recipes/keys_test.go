package recipes

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func TestEachClientOfANamedProxyHasABudget(t *testing.T) {
	key := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}})
	limit := nethttp.NewWithConfig(core.TokenBucket(100, time.Minute), nethttp.Config{Key: key})
	for _, client := range []string{"198.51.100.7", "198.51.100.8"} {
		r := from("10.0.0.2", "")
		r.Header.Set("X-Forwarded-For", "192.0.2.1, "+client+", 10.0.0.9")
		assert.Equal(t, "99", serve(limit(nothing), r).Header().Get("X-RateLimit-Remaining"))
	}
}

func TestAKeyOfYourOwn(t *testing.T) {
	cfg := ginlimit.Config{Key: ginlimit.KeyFunc(func(c *gin.Context) string { return c.Param("tenant") })}
	gin.SetMode(gin.TestMode)
	r := gin.New()
	r.GET("/:tenant", ginlimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg))
	status := func(path string) int { return serve(r, httptest.NewRequest(http.MethodGet, path, nil)).Code }
	assert.Equal(t, []int{200, 429, 200}, []int{status("/acme"), status("/acme"), status("/bigco")})
}

func TestAnAllowListSkipsOnlyItsOwnAddresses(t *testing.T) {
	office, err := keyfuncs.ClientIn(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}}, "198.51.100.0/24")
	require.NoError(t, err)
	cfg := ginlimit.Config{Skip: func(c *gin.Context) bool { return office(ginlimit.Request(c)) }}
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.POST("/", ginlimit.NewWithConfig(core.FixedWindow(1, time.Hour), cfg))
	status := func(peer string) int {
		r := from(peer, "")
		r.Header.Set("X-Forwarded-For", "198.51.100.7")
		return serve(router, r).Code
	}
	assert.Equal(t, []int{200, 200, 200, 429}, []int{status("10.0.0.2"), status("10.0.0.2"), status("192.0.2.1"), status("192.0.2.1")})
}
