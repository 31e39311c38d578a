package adaptertest

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/nethttp"
)

func monthly(n int64) core.Limit { return core.Monthly(n, time.UTC) }

// shedRequests holds the rules for what a request has spent further out, when a gate sheds it.
func (s suite) shedRequests(t *testing.T) {
	for name, cfg := range map[string]Config{
		"by default": {}, "under KeepTicket": {KeepTicket: true}, "under Late": {Headers: reply.Late | reply.XRateLimit | reply.IETF},
		"in other styles": {Headers: reply.PerLimit | reply.IETF},
	} {
		rule(t, "a shed request spends no quota, and its reply does not say that it has, "+name, func(t *testing.T) {
			gate, release := fullGate(t, time.Microsecond)
			c := s.serve(t, hello, limitWith(frozen(monthly(3)), cfg), limit(gate))
			for range 4 {
				res := c.get("/")
				assert.Equal(t, 503, res.status)
				said := res.fields()
				delete(said, "ratelimit-policy")
				assert.Equal(t, fields{"retry-after": said["retry-after"]}, said)
			}
			release()
			c.expect("/", 200, 200, 200, 429)
		})
	}

	rule(t, "a shed request stays counted under a rate, so that a flood meets its 429", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		both, rate := frozen(monthly(9), perMinute(2)), frozen(perMinute(9))
		s.serve(t, hello, limit(both), limit(gate)).expect("/", 503, 503, 429)
		assert.EqualValues(t, 9, left(t, both))
		s.serve(t, hello, limit(rate), limit(gate)).get("/").leaves(t, 503, "8")
	})

	rule(t, "every quota further out is given back, whatever stands between", func(t *testing.T) {
		gate, _ := fullGate(t, patience)
		first, plan := frozen(monthly(9)), frozen(core.SlidingWindow(9, time.Hour))
		s.serve(t, hello,
			limit(first), limitWith(perMinute(9), Config{KeepTicket: true}), limit(core.MustNewGate(core.GateConfig{Slots: 1})),
			limitWith(perMinute(9), Config{LimiterFor: func(Context) *core.Limiter { return plan }, Cost: costInQuery}),
			deadline(time.Millisecond), limit(gate),
		).expect("/?cost=5", 503, 503)
		assert.Equal(t, []int64{9, 9}, []int64{left(t, first), left(t, plan)})
	})

	rule(t, "a quota stays spent if Count says so, or if it is not a gate that says 503", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		l := frozen(monthly(9))
		s.serve(t, hello, limitWith(l, Config{Count: failures}), limit(gate)).expect("/", 503)
		s.serve(t, obey, limit(l), limit(core.MustNewGate(core.GateConfig{Slots: 1}))).expect("/?status=503", 503)
		assert.EqualValues(t, 7, left(t, l))
	})

	rule(t, "a gate gives nothing back to an earlier request on its connection", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		l := frozen(monthly(9))
		c := s.start(t, listen(t), App{Routes: []Route{
			{Path: "/billed", Use: []Middleware{limit(l)}, Handler: hello}, {Path: "/free", Use: []Middleware{limit(gate)}, Handler: hello},
		}})
		c.expect("/billed", 200)
		c.expect("/free", 503)
		assert.EqualValues(t, 8, left(t, l))
	})

	rule(t, "Late headers between a quota and a gate do not bring the quota's counts back", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		res := s.serve(t, hello, limit(monthly(3)), limitWith(perMinute(9), Config{Headers: reply.Late}), limit(gate)).get("/")
		res.is(t, 503, fields{"retry-after": res.header.Get("Retry-After")})
	})

	rule(t, "a batch or a retry spends its quota if any of its attempts is served", func(t *testing.T) {
		s.needNetHTTP(t)
		full, _ := fullGate(t, time.Microsecond)
		free := core.MustNewGate(core.GateConfig{Slots: 1})
		shed, served := s.handler(oneRoute(hello, limit(free), limit(full))), s.handler(oneRoute(hello, limit(free)))
		for i, tc := range []struct {
			attempts []http.Handler
			left     int64
		}{{[]http.Handler{shed, shed}, 9}, {[]http.Handler{shed, served}, 8}, {[]http.Handler{served, shed}, 8}} {
			l, r := frozen(monthly(9)), httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = "127.0.0.1:50001"
			nethttp.New(l)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				for _, attempt := range tc.attempts {
					attempt.ServeHTTP(httptest.NewRecorder(), r)
				}
			})).ServeHTTP(httptest.NewRecorder(), r)
			assert.Equal(t, tc.left, left(t, l), i)
		}
	})

	rule(t, "a retry that is served has its Late headers", func(t *testing.T) {
		s.needNetHTTP(t)
		full, _ := fullGate(t, time.Microsecond)
		shed, served := s.handler(oneRoute(hello, limit(full))), s.handler(oneRoute(hello, limit(core.MustNewGate(core.GateConfig{Slots: 1}))))
		res := httptest.NewRecorder()
		nethttp.NewWithConfig(monthly(9), nethttp.Config{Headers: reply.Late})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			shed.ServeHTTP(httptest.NewRecorder(), r)
			served.ServeHTTP(w, r)
		})).ServeHTTP(res, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, "8", res.Header().Get("X-RateLimit-Remaining"))
	})

	rule(t, "a ticket is still found behind a quota", func(t *testing.T) {
		s.serve(t, func(c Context) error {
			assert.Equal(t, "1m", c.Ticket().Decision().Name)
			return hello(c)
		}, limitWith(perMinute(9), Config{KeepTicket: true}), limit(monthly(9))).expect("/", 200)
	})

	rule(t, "a quota round the whole framework is given back, even after http.TimeoutHandler has answered", func(t *testing.T) {
		s.needNetHTTP(t)
		for _, timeout := range []time.Duration{time.Millisecond, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				gate, _ := fullGate(t, time.Second)
				l, res, r := frozen(monthly(9)), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
				r.RemoteAddr = "127.0.0.1:50001"
				nethttp.New(l)(http.TimeoutHandler(s.handler(oneRoute(hello, limit(gate))), timeout, "")).ServeHTTP(res, r)
				synctest.Wait()
				assert.Equal(t, 503, res.Code)
				assert.EqualValues(t, 9, left(t, l))
			})
		}
	})
}
