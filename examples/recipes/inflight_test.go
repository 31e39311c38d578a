package recipes

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func limitStreams(store core.Store, isPro func(*http.Request) bool) (func(http.Handler) http.Handler, error) {
	free := core.MustNew(core.Config{Name: "streams", Store: store, Limits: []core.Limit{
		core.InFlight(2), core.TokenBucket(20, time.Minute),
	}})
	pro, err := free.Plan(core.InFlight(10), core.TokenBucket(600, time.Minute))
	if err != nil {
		return nil, err
	}
	return nethttp.NewWithConfig(free, nethttp.Config{
		Key: keyfuncs.Value(accountKey{}),
		LimiterFor: func(r *http.Request) *core.Limiter {
			if isPro(r) {
				return pro
			}
			return nil
		},
	}), nil
}

func TestEachPlanHasItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, err := limitStreams(nil, func(r *http.Request) bool { return r.Context().Value(accountKey{}) == "bigco" })
		require.NoError(t, err)
		for range 2 {
			assert.Equal(t, map[int]int{200: 2, 429: 10}, together(12, limit(taking(time.Hour)), func() *http.Request { return as("acme", "") }))
			assert.Equal(t, map[int]int{200: 10, 429: 2}, together(12, limit(taking(time.Hour)), func() *http.Request { return as("bigco", "") }))
		}
	})
}

func startExports(store core.Store, export func(account string)) http.HandlerFunc {
	exports := core.MustNew(core.Config{Name: "exports", Store: store, Limits: []core.Limit{core.InFlight(1)}})
	check := nethttp.NewCheck(exports, nethttp.Config{})
	return func(w http.ResponseWriter, r *http.Request) {
		account := r.Context().Value(accountKey{}).(string)
		ticket, ok := check(w, r, account, 1)
		if !ok {
			return // an export is running, and the client has been told so
		}
		go func() {
			defer ticket.Release()
			export(account)
		}()
		w.WriteHeader(http.StatusAccepted)
	}
}

func TestOneExportAtATimeOnTwoReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, export := newStore(), func(string) { time.Sleep(10 * time.Minute) }
		a, b := startExports(store, export), startExports(store, export)
		assert.Equal(t, 202, serve(a, as("acme", "")).Code)
		time.Sleep(9 * time.Minute)
		assert.Equal(t, []int{429, 202}, []int{serve(b, as("acme", "")).Code, serve(b, as("bigco", "")).Code})
		time.Sleep(time.Minute)
		assert.Equal(t, 202, serve(b, as("acme", "")).Code)
		time.Sleep(time.Hour)
	})
}

// cappedTransport waits for a permit before each call, and holds it until the body is closed.
type cappedTransport struct {
	limiter *core.Limiter
	next    http.RoundTripper
}

func (t cappedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ticket, err := t.limiter.WaitReserve(r.Context(), r.URL.Host, 1)
	if err != nil {
		if r.Body != nil {
			r.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	res, err := t.next.RoundTrip(r)
	if err != nil {
		ticket.Release()
		return nil, err
	}
	res.Body = releasingBody{res.Body, ticket}
	return res, nil
}

type releasingBody struct {
	io.ReadCloser
	ticket *core.Ticket
}

func (b releasingBody) Close() error {
	defer b.ticket.Release()
	return b.ReadCloser.Close()
}

func cappedClient(store core.Store, next http.RoundTripper) *http.Client {
	limiter := core.MustNew(core.Config{Name: "upstream", Store: store, Limits: []core.Limit{core.InFlight(8)}})
	return &http.Client{Transport: cappedTransport{limiter, next}, Timeout: time.Minute} // it includes the wait
}

// flakyUpstream fails every tenth call.
type flakyUpstream struct {
	sync.Mutex
	calls, open, mostOpen int
}

func (u *flakyUpstream) RoundTrip(*http.Request) (*http.Response, error) {
	u.Lock()
	defer u.Unlock()
	if u.calls++; u.calls%10 == 0 {
		return nil, errors.New("connection refused")
	}
	u.open++
	u.mostOpen = max(u.mostOpen, u.open)
	return httptest.NewRecorder().Result(), nil
}

func TestCallsToAnUpstreamKeepToItsCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, upstream, start := newStore(), &flakyUpstream{}, time.Now()
		replicas := []*http.Client{cappedClient(store, upstream), cappedClient(store, upstream)}
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				if res, err := replicas[i%2].Get("http://upstream.example/"); err == nil {
					defer res.Body.Close()
					time.Sleep(time.Second) // reading the body
					upstream.Lock()
					defer upstream.Unlock()
					upstream.open--
				}
			})
		}
		wg.Wait()
		assert.Equal(t, []int{100, 8}, []int{upstream.calls, upstream.mostOpen})
		assert.Less(t, time.Since(start), 13*time.Second, "90 calls of a second, 8 at a time")
	})
}
