package adaptertest

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// checking calls check with the body as its key and ?cost=, and says the ticket's key.
func checking(check Check) Handler {
	return func(c Context) error {
		ticket, ok, err := check(c, c.Body(), max(costInQuery(c), 1))
		if !ok {
			return err
		}
		return c.Reply(200, ticket.Key())
	}
}

// login takes "account:password", and forgives an account that gets it right.
func (s suite) login(t *testing.T, l *core.Limiter, correct func(password string) bool) Handler {
	check := s.NewCheck(l, Config{})
	return func(c Context) error {
		account, password, _ := strings.Cut(c.Body(), ":")
		ticket, ok, err := check(c, account, 1)
		if !ok {
			return err
		}
		if !correct(password) {
			return StatusError(401)
		}
		assert.NoError(t, l.Reset(c.Context(), ticket.Key()))
		return hello(c)
	}
}

func (s suite) checks(t *testing.T) {
	rule(t, "a check sets the headers and writes the refusal", func(t *testing.T) {
		c := s.serve(t, checking(s.NewCheck(frozen(perMinute(1)), Config{})))
		c.post("alice").is(t, 200, fields{"limit": "1", "remaining": "0", "reset": unix(60)})
		c.post("bobby").leaves(t, 200, "0")
		res := c.post("alice")
		res.is(t, 429, fields{"limit": "1", "remaining": "0", "reset": unix(60), "retry-after": "60"})
		res.isProblem(t, 429, "The rate limit is used up.")
	})

	rule(t, "a check's empty key means Config.Key, and then the peer", func(t *testing.T) {
		c := s.serve(t, checking(s.NewCheck(perMinute(9), Config{Key: keyfuncs.Header("X-Api-Key")})))
		assert.Equal(t, "alice", c.post("alice", "X-Api-Key: k").body)
		assert.Equal(t, "k", c.post("", "X-Api-Key: k").body)
		assert.Equal(t, "!peer:127.0.0.1", c.post("").body)
		assert.Equal(t, "!!peer:127.0.0.1", c.post("!peer:127.0.0.1").body)
		assert.Equal(t, "127.0.0.1", s.serve(t, checking(s.NewCheck(perMinute(9), Config{}))).post("").body)
	})

	rule(t, "a check takes its cost, Skip, LimiterFor, Headers and OnRefused", func(t *testing.T) {
		plan := frozen(perMinute(10))
		c := s.serve(t, checking(s.NewCheck(perMinute(1), Config{
			Skip: skipInQuery, Headers: reply.XRateLimitDelta,
			LimiterFor: func(Context) *core.Limiter { return plan },
			OnRefused:  func(Context, reply.Refusal) error { return StatusError(403) },
		})))
		c.get("/?cost=7").is(t, 200, fields{"limit": "10", "remaining": "3", "reset": "60"})
		c.get("/?cost=7").leaves(t, 403, "3")
		c.get("/?cost=7&skip=1").is(t, 200, fields{})
	})

	rule(t, "a check stacks with middleware", func(t *testing.T) {
		c := s.serve(t, checking(s.NewCheck(frozen(perMinute(5)), Config{})), limit(frozen(perMinute(3))))
		c.get("/").is(t, 200, fields{"limit": "3", "remaining": "2", "reset": unix(60)})
		c.get("/?cost=4").is(t, 200, fields{"limit": "5", "remaining": "0", "reset": unix(60)})
	})

	rule(t, "a check waits out a Delay", func(t *testing.T) {
		const gap = 40 * time.Millisecond
		c := s.serve(t, checking(s.NewCheck(frozen(core.LeakyBucket(1, gap)), Config{})))
		c.expect("/", 200)
		sent := time.Now()
		c.expect("/", 200)
		assert.GreaterOrEqual(t, time.Since(sent), gap)
	})

	rule(t, "a good login forgives the failed ones", func(t *testing.T) {
		c := s.serve(t, s.login(t, frozen(perMinute(3)), func(password string) bool { return password == "right" }))
		c.post("alice:wrong").leaves(t, 401, "2")
		c.post("alice:right").leaves(t, 200, "1")
		for _, remaining := range []string{"2", "1", "0"} {
			c.post("alice:wrong").leaves(t, 401, remaining)
		}
		c.post("alice:right").leaves(t, 429, "0")
	})

	for name, app := range map[string]func(*testing.T, *core.Limiter, func(string) bool) App{
		"a check": func(t *testing.T, l *core.Limiter, correct func(string) bool) App {
			return oneRoute(s.login(t, l, correct))
		},
		"Count": func(_ *testing.T, l *core.Limiter, correct func(string) bool) App {
			return oneRoute(func(c Context) error {
				if !correct(c.Body()) {
					return StatusError(401)
				}
				return hello(c)
			}, limitWith(l, Config{Count: failures}))
		},
	} {
		rule(t, "under "+name+", five of 50 parallel wrong passwords are checked", func(t *testing.T) {
			// No guess is answered until the rest are refused, so counting afterwards cannot pass.
			var checked atomic.Int64
			held := make(chan struct{})
			release := sync.OnceFunc(func() { close(held) })
			defer release()
			c := s.start(t, listen(t), app(t, frozen(perMinute(5)), func(password string) bool {
				checked.Add(1)
				<-held
				return password == "right"
			}))
			statuses := c.together(50, "alice:wrong")
			assert.Equal(t, map[int]int{429: 45}, tally(t, statuses, 45))
			release()
			assert.Equal(t, map[int]int{401: 5}, tally(t, statuses, 5))
			assert.Equal(t, 429, c.post("alice:wrong").status)
			assert.EqualValues(t, 5, checked.Load())
		})
	}
}
