package main

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
)

// quota is n in a period, all of which may be spent at once.
type quota struct {
	n   int
	per time.Duration
}

func (q quota) rate() rate.Limit { return rate.Limit(float64(q.n) / q.per.Seconds()) }

func (q quota) tokenBucket() core.Limit { return core.TokenBucket(int64(q.n), q.per) }

func (q quota) daily() core.Limit { return core.TokenBucket(int64(q.n), day) }

// limiter is a contender's keyed limiter.
type limiter struct {
	allow func(key string) bool
	close func() // or nil
}

func (l limiter) stop() {
	if l.close != nil {
		l.close()
	}
}

type contender struct {
	name string
	open func(quota) limiter
}

func (b bench) choose(contenders []contender) []contender {
	return slices.DeleteFunc(contenders, func(c contender) bool { return !b.only.MatchString(c.name) })
}

func sluiceLimiter(cfg core.Config) limiter {
	l, ctx := core.MustNew(cfg), context.Background()
	return limiter{allow: func(key string) bool {
		d, err := l.Allow(ctx, key)
		return err == nil && d.Allowed
	}}
}

// sluices begins with the token bucket, which the targets are for.
func sluices() []contender {
	of := func(limits ...core.Limit) limiter { return sluiceLimiter(core.Config{Limits: limits}) }
	return []contender{
		{"Sluice", func(q quota) limiter { return of(q.tokenBucket()) }},
		{"Sluice, fixed window", func(q quota) limiter { return of(core.FixedWindow(int64(q.n), q.per)) }},
		{"Sluice, leaky bucket", func(q quota) limiter { return of(core.LeakyBucket(int64(q.n), q.per).WithBurst(int64(q.n))) }},
		{"Sluice, sliding window", func(q quota) limiter { return of(core.SlidingWindow(int64(q.n), q.per)) }},
		{"Sluice, two limits", func(q quota) limiter {
			return sluiceLimiter(core.Config{
				Name: "plan", Limits: []core.Limit{q.tokenBucket(), core.FixedWindow(int64(q.n), 24*q.per)},
				Store: core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2 << 20}),
			})
		}},
	}
}

// peers that sweep are told to do so once a period.
func peers() []contender {
	ctx := context.Background()
	return []contender{
		{"x/time/rate in a map", func(q quota) limiter {
			var mu sync.Mutex
			limiters := map[string]*rate.Limiter{}
			return limiter{allow: func(key string) bool {
				mu.Lock()
				l := limiters[key]
				if l == nil {
					l = rate.NewLimiter(q.rate(), q.n)
					limiters[key] = l
				}
				mu.Unlock()
				return l.Allow()
			}}
		}},
		{"sethvargo/go-limiter", func(q quota) limiter {
			store := must(memorystore.New(&memorystore.Config{Tokens: uint64(q.n), Interval: q.per, SweepInterval: q.per, SweepMinTTL: q.per}))
			return limiter{func(key string) bool {
				_, _, _, ok, err := store.Take(ctx, key)
				return err == nil && ok
			}, func() { check(store.Close(ctx)) }}
		}},
		{"throttled", func(q quota) limiter {
			l := newThrottled(q)
			return limiter{allow: func(key string) bool {
				limited, _, err := l.RateLimitCtx(ctx, key, 1)
				return err == nil && !limited
			}}
		}},
		{"httprate", func(q quota) limiter {
			// It decides only with a request at hand; its headers are off.
			l, r := httprate.NewRateLimiter(q.n, q.per, httprate.WithResponseHeaders(httprate.ResponseHeaders{})), new(http.Request)
			return limiter{allow: func(key string) bool { return !l.OnLimit(nil, r, key) }}
		}},
		{"ulule/limiter", func(q quota) limiter {
			return ululeLimiter(newUlule(q))
		}},
		{"Echo's limiter", func(q quota) limiter {
			store := newEchoStore(q)
			return limiter{allow: func(key string) bool {
				ok, err := store.Allow(key)
				return err == nil && ok
			}}
		}},
	}
}

// newThrottled has no bound on keys, which is its fastest form.
func newThrottled(q quota) *throttled.GCRARateLimiterCtx {
	return must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)),
		throttled.RateQuota{MaxRate: throttled.PerDuration(q.n, q.per), MaxBurst: q.n - 1}))
}

func newUlule(q quota) *ulule.Limiter {
	store := ululememory.NewStoreWithOptions(ulule.StoreOptions{Prefix: ulule.DefaultPrefix, CleanUpInterval: q.per})
	return ulule.New(store, ulule.Rate{Limit: int64(q.n), Period: q.per})
}

func ululeLimiter(l *ulule.Limiter) limiter {
	return limiter{allow: func(key string) bool {
		c, err := l.Get(context.Background(), key)
		return err == nil && !c.Reached
	}}
}

func newEchoStore(q quota) *echomiddleware.RateLimiterMemoryStore {
	return echomiddleware.NewRateLimiterMemoryStoreWithConfig(
		echomiddleware.RateLimiterMemoryStoreConfig{Rate: q.rate(), Burst: q.n, ExpiresIn: q.per})
}
