package recipes

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func chargeTrueCost(work func(w http.ResponseWriter, r *http.Request, used *int64)) http.Handler {
	tokens := core.MustNew(core.Config{Limits: []core.Limit{
		core.TokenBucket(20, time.Minute).PerRequest(), // 20 requests a minute
		core.FixedWindow(1000, time.Minute),            // and 1000 tokens
	}})
	limit := nethttp.NewWithConfig(tokens, nethttp.Config{
		Key:        keyfuncs.Value(accountKey{}),
		Cost:       func(*http.Request) int64 { return 200 }, // the estimate
		KeepTicket: true,
	})
	return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var used int64
		defer func() {
			// At least 1, because a cost of 0 would give the request back too.
			if err := nethttp.Ticket(r).Settle(r.Context(), max(used, 1)); err != nil {
				log.Print(err)
			}
		}()
		work(w, r, &used) // which adds to used as it goes
	}))
}

func TestTheTrueCostReplacesTheEstimate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		used := int64(0)
		h := chargeTrueCost(func(_ http.ResponseWriter, _ *http.Request, total *int64) { *total = used })
		for i := range 21 { // The estimates alone would allow 5, and a cost of 0 any number.
			assert.Equal(t, i < 20, serve(h, as("acme", "")).Code == 200)
		}
		used = 5000
		assert.Equal(t, 200, serve(h, as("bigco", "")).Code)
		assert.Equal(t, 429, serve(h, as("bigco", "")).Code)
		time.Sleep(time.Minute)
		assert.Equal(t, 200, serve(h, as("bigco", "")).Code, "a window's debt ends with it")
	})
}

// metered counts each byte that is read as a token.
type metered struct {
	io.ReadCloser
	used *int64
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	*m.used += int64(n)
	return n, err
}

func TestAProxiedStreamThatIsAbandonedIsSettled(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, strings.Repeat("x", 700))
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-r.Context().Done()
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	h := chargeTrueCost(func(w http.ResponseWriter, r *http.Request, used *int64) {
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(res *http.Response) error {
			res.Body = metered{res.Body, used}
			return nil
		}
		proxy.ServeHTTP(w, r)
	})
	aborted := make(chan bool, 2)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { aborted <- recover() == http.ErrAbortHandler }() //nolint:errorlint // net/http compares it so too
		h.ServeHTTP(w, r)
	}))
	defer gateway.Close()

	for range 2 {
		res, err := gateway.Client().Get(gateway.URL)
		require.NoError(t, err)
		_, err = io.ReadFull(res.Body, make([]byte, 700))
		require.NoError(t, errors.Join(err, res.Body.Close()))
		require.True(t, <-aborted)
	}
	res, err := gateway.Client().Get(gateway.URL)
	require.NoError(t, err)
	defer res.Body.Close()
	assert.Equal(t, 429, res.StatusCode, "1400 tokens are used, where the estimates make 400")
}

func TestServerErrorsAreFree(t *testing.T) {
	limit := nethttp.NewWithConfig(core.FixedWindow(100, time.Hour), nethttp.Config{
		Count: func(status int) bool { return status < 500 }, // our own errors are free
	})
	broken := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	client := func() *http.Request { return from("198.51.100.7", "") }
	assert.Equal(t, map[int]int{502: 50}, together(50, limit(broken), client))
	assert.Equal(t, map[int]int{200: 100, 429: 1}, together(101, limit(nothing), client))
}

func TestAnOuterLimiterGivesBackWhatIsRefusedOrShedFurtherIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := core.MustNew(core.Config{Limits: []core.Limit{core.Monthly(100, nil)}})
		outer := nethttp.NewWithConfig(quota, nethttp.Config{Key: keyfuncs.Global(), Count: func(s int) bool { return s != 429 && s != 503 }})
		inner, gate := nethttp.New(core.InFlight(3)), nethttp.New(core.MustNewGate(core.GateConfig{Slots: 1}))
		assert.Equal(t, map[int]int{200: 1, 503: 2, 429: 7}, together(10, outer(inner(gate(taking(time.Second)))), acme))
		usage, err := quota.Usage(t.Context(), "global")
		require.NoError(t, err)
		assert.Equal(t, int64(1), usage[0].Used)
	})
}
