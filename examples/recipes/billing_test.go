package recipes

import (
	"context"
	"log"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// subscription is what your database knows of a customer.
type subscription struct {
	Since    time.Time // when they subscribed
	Included int64     // the units that their plan includes each month

	TopUp      int64     // further units that they have bought
	TopUpUntil time.Time // the end of the month that they bought them for

	Overage int64 // how many more they may use, and pay for afterwards
}

// paidFor returns the units of the present month that are no overage.
func (s subscription) paidFor() int64 {
	if time.Now().Before(s.TopUpUntil) {
		return s.Included + s.TopUp
	}
	return s.Included
}

func limitBySubscription(store core.Store, find func(*http.Request) subscription) (*core.Limiter, func(http.Handler) http.Handler) {
	rate := core.TokenBucket(10_000, time.Second)
	free := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{rate, core.Monthly(100, nil)},
		Store:  store, // from redisstore.New
	})
	limit := nethttp.NewWithConfig(free, nethttp.Config{
		Key:        keyfuncs.Value(accountKey{}), // what authentication stored
		KeepTicket: true,
		LimiterFor: func(r *http.Request) *core.Limiter {
			s := find(r)
			plan, err := free.Plan(rate, core.Monthly(s.paidFor()+s.Overage, nil).From(s.Since))
			if err != nil {
				log.Print(err)
				return nil // The free plan applies.
			}
			return plan
		},
	})
	return free, limit
}

// month picks the monthly quota from a plan's limits. If the plan has none, nothing is used.
func month(usage []core.Usage) core.Usage {
	for _, u := range usage {
		if u.Name == "month" {
			return u
		}
	}
	return core.Usage{}
}

// crossed reports whether this is the request that took the month's use up to the threshold.
func crossed(ticket *core.Ticket, cost, threshold int64) bool {
	if d := ticket.Decision(); !d.Allowed || d.Degraded {
		return false // In an outage, the figures are only those of this replica's part.
	}
	used := month(ticket.Usage()).Used
	return used-cost < threshold && threshold <= used
}

func warnAt80Percent(find func(*http.Request) subscription, warn func(account string), next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ticket := nethttp.Ticket(r); crossed(ticket, 1, find(r).paidFor()*8/10) {
			warn(ticket.Key())
		}
		next.ServeHTTP(w, r)
	})
}

// ledger is your own durable record, from which you bill.
type ledger struct{ overage, unsure int64 }

func (l *ledger) record(ticket *core.Ticket, cost, paidFor int64) {
	switch d := ticket.Decision(); {
	case !d.Allowed:
	case d.Degraded:
		l.unsure += cost // They are written back, but only the store knows whether they are overage.
	default:
		l.overage += min(cost, max(month(ticket.Usage()).Used-paidFor, 0))
	}
}

func (s *subscription) topUp(ctx context.Context, limiter *core.Limiter, account string, units int64) error {
	usage, err := limiter.Usage(ctx, account)
	if err != nil {
		return err
	}
	s.TopUp = s.paidFor() - s.Included + units
	// The open window may have begun under another anchor, so only the store knows its end.
	if s.TopUpUntil = time.Now().Add(month(usage).ResetAfter); month(usage).Used == 0 {
		s.TopUpUntil = core.Rule{Kind: core.KindMonthly, Location: time.UTC, From: s.Since}.WindowEnd(time.Now())
	}
	return nil
}

// A bubble's clock starts on 1 January 2000, a leap year.
func sinceThe31st() *subscription {
	return &subscription{Since: time.Date(1999, time.October, 31, 9, 30, 0, 0, time.UTC), Included: 10}
}

func (s *subscription) find(*http.Request) subscription { return *s }

func TestQuotaRenewsOnTheSubscriptionsDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, limit := limitBySubscription(newStore(), sinceThe31st().find)
		for _, day := range []string{"2000-01-31", "2000-02-29", "2000-03-31", "2000-04-30"} {
			assert.Equal(t, map[int]int{200: 10, 429: 2}, together(12, limit(nothing), acme))
			reset, err := strconv.ParseInt(serve(limit(nothing), acme()).Header().Get("X-RateLimit-Reset"), 10, 64)
			require.NoError(t, err)
			require.Equal(t, day+" 09:30:00", time.Unix(reset, 0).UTC().Format(time.DateTime))
			time.Sleep(time.Until(time.Unix(reset, 0)))
		}
	})
}

func TestOneRequestAMonthWarnsAt80Percent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, warned := sinceThe31st(), make(chan string, 100)
		_, limit := limitBySubscription(newStore(), s.find)
		h := limit(warnAt80Percent(s.find, func(account string) { warned <- account }, nothing))
		for range 2 {
			together(7, h, acme)
			require.Empty(t, warned)
			serve(h, acme())
			require.Len(t, warned, 1)
			together(20, h, acme)
			require.Equal(t, "acme", <-warned)
			require.Empty(t, warned)
			time.Sleep(31 * 24 * time.Hour)
		}
	})
}

func TestAPlanWithoutAMonthlyQuotaWarnsNobody(t *testing.T) {
	ticket, err := core.MustNew(core.Config{Limits: []core.Limit{core.Daily(1e12, nil).Shadow()}}).Reserve(t.Context(), "acme", 1)
	require.NoError(t, err)
	assert.False(t, crossed(ticket, 1, 1))
}

func TestOverageIsMeteredAndNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, books := &mortalStore{Store: newStore()}, ledger{}
		limiter := core.MustNew(core.Config{Name: "api", Store: store, Limits: []core.Limit{core.Monthly(10+15, nil)}})
		spend := func(times int) {
			for range times {
				ticket, err := limiter.Reserve(t.Context(), "acme", 3)
				require.NoError(t, err)
				books.record(ticket, 3, 10)
			}
		}
		spend(5)
		assert.Equal(t, ledger{overage: 5}, books)
		store.dead = true
		spend(5)
		assert.Equal(t, ledger{overage: 5, unsure: 9}, books)
	})
}

func TestShadowLimitStopsCountingAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := core.MustNew(core.Config{Limits: []core.Limit{core.Monthly(10, nil).Shadow()}})
		assert.Equal(t, map[int]int{200: 30}, together(30, nethttp.New(limiter)(nothing), acme))
		usage, err := limiter.Usage(t.Context(), "192.0.2.1")
		require.NoError(t, err)
		assert.EqualValues(t, 10, usage[0].Used)
	})
}

func TestTopUpAppliesAtOnceAndEndsWithTheMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sinceThe31st()
		limiter, limit := limitBySubscription(newStore(), s.find)
		for range 2 {
			assert.Equal(t, 10, together(30, limit(nothing), acme)[200])
			require.NoError(t, s.topUp(t.Context(), limiter, "acme", 3))
			require.NoError(t, s.topUp(t.Context(), limiter, "acme", 2))
			assert.Equal(t, 5, together(30, limit(nothing), acme)[200])
			time.Sleep(time.Until(s.TopUpUntil))
		}
	})
}

func TestTopUpEndsWithTheWindowThatItWasBoughtIn(t *testing.T) {
	for usedAsAFreeCustomer, until := range []string{"2000-01-20", "2000-02-01"} {
		synctest.Test(t, func(t *testing.T) {
			s := &subscription{Since: time.Date(1999, time.December, 20, 0, 0, 0, 0, time.UTC), Included: 10}
			free, _ := limitBySubscription(newStore(), s.find)
			_, err := free.AllowN(t.Context(), "acme", int64(usedAsAFreeCustomer))
			require.NoError(t, err)
			require.NoError(t, s.topUp(t.Context(), free, "acme", 5))
			assert.Equal(t, until, s.TopUpUntil.UTC().Format(time.DateOnly))
		})
	}
}

// mortalStore makes no decision while it is dead.
type mortalStore struct {
	core.Store
	dead bool
}

func (s *mortalStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if s.dead {
		return core.Result{}, core.ErrUnavailable
	}
	return s.Store.Take(ctx, step)
}

// docs/redis.md uses these figures.
func TestWhatAnOutageCanCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &mortalStore{Store: newStore()}
		replica := func() *core.Limiter {
			l := core.MustNew(core.Config{Name: "api", Store: store, Limits: []core.Limit{core.Monthly(1000, nil)}})
			l.SetReplicas(3) // Only the Redis store counts them.
			return l
		}
		admitted := func(l *core.Limiter, tries int) int { return together(tries, nethttp.New(l)(nothing), acme)[200] }
		recent, started := replica(), replica()
		admitted(recent, 900)
		store.dead = true
		assert.Equal(t, []int{34, 334}, []int{admitted(recent, 1000), admitted(started, 1000)})
		store.dead = false
		require.NoError(t, recent.Flush(t.Context()))
		require.NoError(t, started.Flush(t.Context()))
		assert.Zero(t, admitted(recent, 50), "the store has been told")
	})
}
