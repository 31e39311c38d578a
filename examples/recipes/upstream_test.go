package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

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

// counting tells whether an upstream that allows n in a period admits the last of these arrivals.
type counting func(arrivals []time.Time, n int, period time.Duration) bool

// Nothing of Sluice is used here, so that the upstream is an independent judge.
func strictUpstreams() map[string]counting {
	return map[string]counting{
		"windows on the clock": func(at []time.Time, n int, period time.Duration) bool {
			last := len(at) - 1
			return last < n || at[last-n].Before(at[last].Truncate(period))
		},
		"a sliding window": func(at []time.Time, n int, period time.Duration) bool {
			last := len(at) - 1
			return last < n || at[last].Sub(at[last-n]) >= period
		},
		"a token bucket": func(at []time.Time, n int, period time.Duration) bool {
			var full time.Time // when the bucket will be full again
			for _, arrival := range at {
				full = arrival.Add(max(full.Sub(arrival), 0) + period/time.Duration(n))
			}
			return full.Sub(at[len(at)-1]) <= period
		},
	}
}

func TestAStrictUpstreamRefusesNothingHoweverItCounts(t *testing.T) {
	for name, admits := range strictUpstreams() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var arrivals []time.Time
				var sent atomic.Int64
				upstream := answering(func(w http.ResponseWriter, _ *http.Request) {
					time.Sleep(time.Duration(sent.Add(1)*67%200) * time.Millisecond) // on its way
					mu.Lock()
					defer mu.Unlock()
					arrivals = append(arrivals, time.Now())
					if !admits(arrivals, 10, time.Second) || !admits(arrivals, 90, time.Minute) { // of 1000 tokens each
						w.WriteHeader(http.StatusTooManyRequests)
					}
				})
				store, began := newStore(), time.Now()
				var wg sync.WaitGroup
				for range 15 {
					wg.Go(func() {
						for replica := upstreamClient(store, upstream); sent.Load() < 400; {
							status, err := get(replica, "http://upstream.test")
							if !assert.Equal(t, 200, status, err) {
								return
							}
						}
					})
				}
				wg.Wait()
				assert.Less(t, time.Since(began), 5*time.Minute, "nearly all of the allowance is used")
			})
		})
	}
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
		assert.Equal(t, 60200*time.Millisecond, time.Since(began), "the first call has used up the window")
	})
}

func TestACallThatUsedNoTokensIsStillARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := upstreamClient(newStore(), answering(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Tokens-Used", "0")
		}))
		began := time.Now()
		for range 11 {
			_, err := get(client, "http://upstream.test")
			require.NoError(t, err)
		}
		assert.Equal(t, 1200*time.Millisecond, time.Since(began))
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
			time.Second:             {"", "0", "0.2", "-5", "-1e999", "NaN", "soon", in(-time.Hour)},
			2500 * time.Millisecond: {"2.5"},
			30 * time.Second:        {"30", "30.0", "030", in(30 * time.Second)},
			5 * time.Minute:         {"86400", "99999999999999999999999", "1e999", "Fri, 31 Dec 9999 23:59:59 GMT"},
		} {
			for _, header := range headers {
				assert.Equal(t, want, pause(header), "%q", header)
			}
		}
	})
}
