package recipes

import (
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// limitedTransport spends from a budget that all replicas share before each call.
type limitedTransport struct {
	limiter  *core.Limiter
	key      string // what the upstream counts by, such as the name of your account there
	estimate int64
	next     http.RoundTripper
}

func (t limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ticket, err := t.limiter.WaitReserve(r.Context(), t.key, t.estimate)
	if err != nil {
		if r.Body != nil {
			r.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	res, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err // the call may have arrived, so the estimate stays charged
	}
	ctx := context.WithoutCancel(r.Context()) // pause the others even if this caller has left
	if res.StatusCode == http.StatusTooManyRequests {
		err = t.limiter.Block(ctx, t.key, pause(res.Header.Get("Retry-After")))
	} else if used, bad := strconv.ParseInt(res.Header.Get("X-Tokens-Used"), 10, 64); bad == nil {
		err = ticket.Settle(ctx, used)
	}
	if err != nil {
		log.Print(err) // the response is still good
	}
	return res, nil
}

// pause reads Retry-After, which may be seconds, a date, or missing.
func pause(retryAfter string) time.Duration {
	var d time.Duration
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		d = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(retryAfter); err == nil {
		d = time.Until(date)
	}
	return min(max(d, time.Second), 5*time.Minute)
}

func upstreamClient(store core.Store, next http.RoundTripper) *http.Client {
	limiter := core.MustNew(core.Config{Name: "upstream", Store: store, Limits: []core.Limit{
		core.TokenBucket(10, time.Second).PerRequest(),
		core.TokenBucket(90_000, time.Minute),
	}})
	return &http.Client{
		Transport: limitedTransport{limiter: limiter, key: "main", estimate: 1000, next: next},
		Timeout:   time.Minute, // includes the wait
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answering(h http.HandlerFunc) transportFunc {
	return func(r *http.Request) (*http.Response, error) { return serve(h, r).Result(), nil }
}

func get(client *http.Client, url string) (status int, err error) {
	res, err := client.Get(url)
	if err != nil {
		return 0, err
	}
	return res.StatusCode, res.Body.Close()
}

func TestTenRefusalsTogetherPauseEveryReplicaOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		refused := upstreamClient(store, answering(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				status, err := get(refused, "http://upstream.test")
				assert.NoError(t, err)
				assert.Equal(t, 429, status)
			})
		}
		wg.Wait()
		began := time.Now()
		_, err := get(upstreamClient(store, answering(nothing)), "http://upstream.test")
		require.NoError(t, err)
		assert.Equal(t, 3*time.Second, time.Since(began))
	})
}

func TestTheUpstreamsOwnCountIsSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := upstreamClient(newStore(), answering(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Tokens-Used", "92000")
		}))
		began := time.Now()
		for range 2 {
			_, err := get(client, "http://upstream.test")
			require.NoError(t, err)
		}
		assert.Equal(t, 2*time.Second, time.Since(began), "2000 of debt and the next 1000, at 1500 a second")
	})
}

func TestAPauseReachesAnotherReplicaThroughRedis(t *testing.T) {
	var calls atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer upstream.Close()
	server := testredis.Start(t)
	replica := func() *http.Client {
		return upstreamClient(redisstore.New(server.Client(t), redisstore.Config{Timeout: 10 * time.Second}), upstream.Client().Transport)
	}
	_, err := get(replica(), upstream.URL)
	require.NoError(t, err)
	_, err = get(replica(), upstream.URL)
	assert.ErrorIs(t, err, context.DeadlineExceeded, "at once, since the pause outlasts the client's timeout")
	assert.Equal(t, int64(1), calls.Load())
}

func TestEveryRetryAfterGivesAValidPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for want, headers := range map[time.Duration][]string{
			time.Second:      {"", "0", "-5", "soon", in(-time.Hour)},
			30 * time.Second: {"30", in(30 * time.Second)},
			5 * time.Minute:  {"86400", "99999999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"},
		} {
			for _, header := range headers {
				assert.Equal(t, want, pause(header), "%q", header)
			}
		}
	})
}
