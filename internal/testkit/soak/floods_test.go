package soak

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const (
	floodQuota = 100 // units for each key
	maxCost    = 5
	quiet      = "quiet" // begins the keys of the client that does not flood
)

// siege is a limiter on a healthy Redis 5 ms away, with the default timeout.
type siege struct {
	limiter *core.Limiter
	urls    []string
	client  *http.Client

	mu    sync.Mutex
	spent map[string]int64 // by key
}

// TestFloods has floods come from one key and from many, straight at the limiter
// and through each framework, in each mode.
func TestFloods(t *testing.T) {
	if *length == 0 {
		t.Skip("run make soak")
	}
	proxy := testredis.NewProxy(t, testredis.Start(t))
	proxy.Lag(5 * time.Millisecond)
	modes := []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed}
	for _, mode := range modes {
		s := newSiege(t, proxy.Addr, mode)
		each := *length / time.Duration(len(modes)*2*(2+len(s.urls)))
		for _, keys := range []int{1, 50} {
			t.Run(fmt.Sprintf("%v/%d keys/direct", mode, keys), func(t *testing.T) { s.flood(t, each, keys, 3000, s.callDirectly) })
			t.Run(fmt.Sprintf("%v/%d keys/a new member each call", mode, keys), func(t *testing.T) { s.flood(t, each, keys, 4000, s.callAsAnybody) })
			for i, url := range s.urls {
				t.Run(fmt.Sprintf("%v/%d keys/framework %d", mode, keys, i), func(t *testing.T) {
					s.flood(t, each, keys, 128, func(key string, cost int64) (int, error) { return s.callOnSocket(url, key, cost) })
				})
			}
		}
	}
}

func newSiege(t *testing.T, addr string, mode core.FailureMode) *siege {
	s := &siege{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}, spent: map[string]int64{}}
	t.Cleanup(s.client.CloseIdleConnections)
	s.limiter = core.MustNew(core.Config{
		Name: mode.String(), OnStoreError: mode,
		Limits: []core.Limit{core.FixedWindow(floodQuota, 24*time.Hour), core.TokenBucket(50, time.Second).WithBurst(60)},
		Store:  redisstore.New(testredis.Closing(t, redis.NewClient(&redis.Options{Addr: addr})), redisstore.Config{}),
		Observe: func(_ context.Context, e core.Event) {
			if e.Decision.Degraded {
				t.Errorf("a decision for %s was degraded: %v", e.Key, e.Err)
			}
		},
	})
	testredis.Await(t, "the server answers", func() bool {
		_, err := s.limiter.Usage(t.Context(), quiet)
		return err == nil
	})
	s.urls = app{
		limiters:   map[string]*core.Limiter{"/": s.limiter},
		limiterFor: func(string, string) *core.Limiter { return nil },
		handle:     func(_, key string, cost int64) { s.spend(key, cost) },
		logger:     slog.New(slog.NewTextHandler(failer{t}, nil)), // there is no outage to log
	}.serve(t)
	return s
}

// flood has callers ask for a few keys as fast as they can, beside a quiet client.
func (s *siege) flood(t *testing.T, length time.Duration, keys, callers int, call func(key string, cost int64) (status int, err error)) {
	ctx, stop := context.WithTimeout(t.Context(), length)
	defer stop()
	var refused, shed atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				switch status, err := call(t.Name()+strconv.Itoa(rand.IntN(keys)), 1+rand.Int64N(maxCost)); {
				case err != nil:
					t.Error(err)
					stop()
				case status == http.StatusTooManyRequests:
					refused.Add(1)
				case status != http.StatusOK:
					shed.Add(1)
				}
			}
		})
	}
	var slowest time.Duration
	for i := 0; ctx.Err() == nil; i++ {
		start := time.Now()
		status, err := call(quiet+t.Name()+strconv.Itoa(i), 1)
		slowest = max(slowest, time.Since(start))
		assert.NoError(t, err)
		assert.Equal(t, http.StatusOK, status, "the quiet client")
		time.Sleep(10 * time.Millisecond)
	}
	wg.Wait()
	t.Logf("%d refused, %d shed; the quiet client waited %v at most", refused.Load(), shed.Load(), slowest.Round(time.Millisecond))

	s.mu.Lock()
	defer s.mu.Unlock()
	for key, spent := range s.spent {
		assert.LessOrEqual(t, spent, int64(floodQuota), key)
	}
	require.Positive(t, refused.Load(), "the flood never reached its limit")
	clear(s.spent)
}

func (s *siege) spend(key string, cost int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent[key] += cost
}

func (s *siege) callDirectly(key string, cost int64) (int, error) {
	return s.call(s.limiter, key, cost)
}

func (s *siege) callAsAnybody(key string, cost int64) (int, error) {
	return s.call(s.limiter.Member(strconv.FormatUint(rand.Uint64(), 36)), key, cost)
}

// call returns the status that middleware would give.
func (s *siege) call(l *core.Limiter, key string, cost int64) (int, error) {
	switch d, err := l.AllowN(context.Background(), key, cost); {
	case d.Allowed:
		s.spend(key, cost)
		return http.StatusOK, nil
	case err == nil:
		return http.StatusTooManyRequests, nil
	}
	return http.StatusServiceUnavailable, nil
}

func (s *siege) callOnSocket(url, key string, cost int64) (int, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Key", key)
	req.Header.Set("Cost", strconv.FormatInt(cost, 10))
	res, err := s.client.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return res.StatusCode, err
}
