// Package ietf checks the IETF headers with an independent parser. It is in this module
// so that the parser stays out of users' module graphs.
package ietf

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dunglas/httpsfv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/headers"
	"github.com/sluice/sluice/nethttp"
)

type items = map[string]map[string]int64

// parseList reads a field with an independent Structured Fields parser.
func parseList(t *testing.T, lines []string) items {
	list, err := httpsfv.UnmarshalList(lines)
	require.NoError(t, err)
	got := items{}
	for _, member := range list {
		item, params := member.(httpsfv.Item), map[string]int64{}
		for _, name := range item.Params.Names() {
			value, _ := item.Params.Get(name)
			params[name] = value.(int64)
		}
		got[item.Value.(string)] = params
	}
	require.Len(t, got, len(list), "a name is repeated")
	return got
}

func TestIETFHeadersAreStructuredFields(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := nethttp.Config{Headers: reply.IETF}
		outer := core.MustNew(core.Config{Limits: []core.Limit{
			core.FixedWindow(9, time.Minute), core.Monthly(1e12, nil).Named("A_b.c-1"), core.TokenBucket(50, 500*time.Millisecond),
		}})
		handler := nethttp.NewWithConfig(outer, cfg)(nethttp.NewWithConfig(core.TokenBucket(1, time.Minute).WithBurst(2), cfg)(http.NotFoundHandler()))
		var w *httptest.ResponseRecorder
		for range 3 {
			w = httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		}

		assert.Equal(t, items{
			"default.1m": {"q": 9, "w": 60}, "default.A_b.c-1": {"q": 1e12}, "default.500ms": {"q": 50, "w": 1}, "default.1m-2": {"q": 1, "w": 60},
		}, parseList(t, w.Header().Values("RateLimit-Policy")))
		assert.Equal(t, items{
			"default.1m": {"a": 6, "w": 60, "r": 6, "t": 60}, "default.1m-2": {"a": 0, "w": 60, "r": 0, "t": 60},
		}, parseList(t, w.Header().Values("RateLimit")))
	})
}

func TestIETFPolicyOfRequestsInFlightHasTheirUnit(t *testing.T) {
	w := httptest.NewRecorder()
	nethttp.NewWithConfig(core.InFlight(5), nethttp.Config{Headers: reply.IETF})(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	list, err := httpsfv.UnmarshalList(w.Header().Values("RateLimit-Policy"))
	require.NoError(t, err)
	params := list[0].(httpsfv.Item).Params
	unit, _ := params.Get("qu")
	assert.Equal(t, "concurrent-requests", unit)
	assert.Equal(t, []string{"q", "qu"}, params.Names())
}

// An independent parser must accept whatever is kept.
func FuzzItems(f *testing.F) {
	for _, line := range []string{
		`"api";q=100;w=60, 100;w=60, limit=100`, `"100-in-1min"; q=100; w=60; pk=:YQ==:`, `api;q=0;qu="content-bytes"`,
		`"a, \"b\"; c\\";q=1;x;y=?1;z=-1.5`, `("a" "b");q=1, "api";q=1.5, "api" ;q=1, "api";q=1;pk=:a b:, "é";q=1, "a\b";q=1, "api";q=1;`,
		``, `100;q=100`, `"api"`, `"api";l=100`, `"a;q=1"`, `"api";q`, `"api";q=-1`, `"api";q=1;W=60`, `"api";q=1;w=60s`,
	} {
		f.Add(line)
	}
	longest := regexp.MustCompile(`[0-9.]{15}`)
	f.Fuzz(func(t *testing.T, line string) {
		if longest.MatchString(line) {
			t.Skip("httpsfv rejects the longest numbers that RFC 9651 allows, if anything follows them")
		}
		items := append(headers.Items(http.Header{headers.Policy: {line}}, headers.Policy), `"ours";q=1`)
		list, err := httpsfv.UnmarshalList([]string{strings.Join(items, ", ")})
		require.NoError(t, err)
		require.Len(t, list, len(items))
		for _, member := range list {
			q, _ := member.(httpsfv.Item).Params.Get("q")
			assert.IsType(t, int64(0), q)
		}
	})
}
