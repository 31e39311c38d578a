package recipes

import (
	"fmt"
	"iter"
	"log"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func completions(store core.Store, generate func(*http.Request) iter.Seq[string]) http.Handler {
	limiter := core.MustNew(core.Config{Name: "llm", Store: store, Limits: []core.Limit{
		core.Monthly(1_000_000, nil).Named("tokens"),                                 // the organisation's
		core.TokenBucket(60, time.Minute).PerMember().PerRequest().Named("requests"), // each user's
	}})
	limit := nethttp.NewWithConfig(limiter, nethttp.Config{
		Key:        keyfuncs.Value(orgKey{}), // both stored by authentication
		Member:     keyfuncs.Value(userKey{}),
		Cost:       func(*http.Request) int64 { return 2000 }, // the estimate
		KeepTicket: true,
		Headers:    reply.PerLimit,
	})
	return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var used int64
		defer func() {
			// At least 1, because a cost of 0 would give the user's request back too.
			if err := nethttp.Ticket(r).Settle(r.Context(), max(used, 1)); err != nil {
				log.Print(err)
			}
		}()
		for token := range generate(r) {
			used++
			fmt.Fprint(w, token)
			if err := http.NewResponseController(w).Flush(); err != nil {
				break // the client has left, and pays for what was generated
			}
		}
	}))
}

func TestAThrottledUserCostsTheOrganisationNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := completions(newStore(), func(*http.Request) iter.Seq[string] { return slices.Values([]string{"a", "b", "c"}) })
		assert.Equal(t, http.Header{
			"Content-Type":                   {"text/plain; charset=utf-8"},
			"X-Ratelimit-Limit-Tokens":       {"1000000"},
			"X-Ratelimit-Remaining-Tokens":   {"998000"},
			"X-Ratelimit-Reset-Tokens":       {"2678400"},
			"X-Ratelimit-Limit-Requests":     {"60"},
			"X-Ratelimit-Remaining-Requests": {"59"},
			"X-Ratelimit-Reset-Requests":     {"1"},
		}, serve(h, as("bigco", "bob")).Header())

		assert.Equal(t, map[int]int{200: 60, 429: 140}, together(200, h, func() *http.Request { return as("acme", "ada") }))
		colleague := serve(h, as("acme", "amy"))
		assert.Equal(t, "abc", colleague.Body.String())
		assert.Equal(t, "59", colleague.Header().Get("X-RateLimit-Remaining-Requests"))
		assert.Equal(t, strconv.Itoa(1_000_000-60*3-2000), colleague.Header().Get("X-RateLimit-Remaining-Tokens"))
	})
}

func TestAnAbortedCompletionPaysForWhatWasGenerated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		aborted := completions(store, func(*http.Request) iter.Seq[string] {
			return func(yield func(string) bool) {
				yield("a")
				yield("b")
				panic(http.ErrAbortHandler)
			}
		})
		assert.PanicsWithValue(t, http.ErrAbortHandler, func() { serve(aborted, acme()) })
		silent := completions(store, func(*http.Request) iter.Seq[string] { return slices.Values([]string{}) })
		assert.Equal(t, strconv.Itoa(1_000_000-2-2000), serve(silent, acme()).Header().Get("X-RateLimit-Remaining-Tokens"))
	})
}

func globalBudget(store core.Store) func(http.Handler) http.Handler {
	limiter := core.MustNew(core.Config{Name: "search", Store: store, Limits: []core.Limit{
		core.TokenBucket(1000, time.Minute),           // everybody together
		core.TokenBucket(20, time.Minute).PerMember(), // each address
	}})
	return nethttp.NewWithConfig(limiter, nethttp.Config{
		Key:    keyfuncs.Global(),
		Member: keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}}),
	})
}

func TestOneAddressCannotUseUpTheGlobalBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := globalBudget(newStore())(nothing)
		client := func(n int) func() *http.Request {
			return func() *http.Request {
				r := from("10.0.0.1", "")
				r.Header.Set("X-Forwarded-For", fmt.Sprint("198.51.100.", n))
				return r
			}
		}
		for n := range 50 {
			assert.Equal(t, map[int]int{200: 20, 429: 10}, together(30, h, client(n)))
		}
		assert.Equal(t, 429, serve(h, client(50)()).Code, "50 addresses can")
	})
}

func TestAMembersBlockNeedsConfigMemberOrAPerMemberLimit(t *testing.T) {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.TokenBucket(100, time.Minute)}})
	require.NoError(t, limiter.Member("198.51.100.7").Block(t.Context(), "global", time.Hour))
	status := func(member keyfuncs.Func) int {
		limit := nethttp.NewWithConfig(limiter, nethttp.Config{Key: keyfuncs.Global(), Member: member})
		return serve(limit(nothing), from("198.51.100.7", "")).Code
	}
	assert.Equal(t, 200, status(nil))
	assert.Equal(t, 429, status(keyfuncs.IP()))
}
