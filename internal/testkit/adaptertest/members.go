package adaptertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// members are the members of all decisions so far.
func (w *world) members() (members []string) {
	for _, e := range w.events.all() {
		members = append(members, e.Member)
	}
	return members
}

func (s suite) members(t *testing.T) {
	both := []core.Limit{core.FixedWindow(3, time.Hour), perMinute(2).PerMember()}

	rule(t, "a key and its member get one decision and one set of headers", func(t *testing.T) {
		c := s.serve(t, hello, limitWith(frozen(both...), Config{Key: keyfuncs.Header("Org"), Member: keyfuncs.Header("User")}))
		c.get("/", "Org: acme", "User: ada").leaves(t, 200, "1")
		c.get("/", "Org: acme", "User: ada").leaves(t, 200, "0")
		c.get("/", "Org: acme", "User: ada").is(t, 429, fields{"limit": "2", "remaining": "0", "reset": unix(60), "retry-after": "60"})
		c.get("/", "Org: acme", "User: bob").is(t, 200, fields{"limit": "3", "remaining": "0", "reset": unix(3600)})
		c.get("/", "Org: other", "User: ada").leaves(t, 200, "1")
	})

	rule(t, "the member is the peer by default, and only if a limit needs one", func(t *testing.T) {
		w := newWorld()
		s.serve(t, hello, limit(w.limiter("plain", perMinute(1))), limitWith(w.limiter("both", both...), Config{Key: keyfuncs.Global()})).get("/")
		assert.Equal(t, []string{"", "127.0.0.1"}, w.members())
	})

	rule(t, "a member that LimiterFor chose is kept", func(t *testing.T) {
		w := newWorld()
		l := w.limiter("api", both...)
		s.serve(t, hello, limitWith(l, Config{LimiterFor: func(Context) *core.Limiter { return l.Member("ada") }})).get("/")
		assert.Equal(t, []string{"ada"}, w.members())
	})

	rule(t, "an empty member is the peer, whom no client can spell, and members are kept safely", func(t *testing.T) {
		w := newWorld()
		var tickets record[*core.Ticket]
		c := s.serve(t, func(c Context) error {
			tickets.add(c.Ticket())
			return hello(c)
		}, limitWith(w.limiter("api", both...), Config{KeepTicket: true, Member: s.KeyFunc(func(c Context) string { return c.Header("User") })}))
		c.get("/", "User: ada")
		c.get("/", "User: !peer:127.0.0.1")
		c.get("/")
		assert.Equal(t, []string{"ada", "!!peer:127.0.0.1", "!peer:127.0.0.1"}, w.members())
		assert.Equal(t, "ada", tickets.all()[0].Member())
	})

	rule(t, "a ban is a 429 that leaves nothing, until its true end", func(t *testing.T) {
		w := newWorld()
		c := s.serve(t, hello, limit(w.limiter("api", perMinute(1).WithBan(time.Hour))))
		c.expect("/", 200)
		c.get("/").isProblem(t, 429, "The client is blocked for now.")
		w.Advance(10 * time.Minute)
		c.get("/").is(t, 429, fields{"limit": "1", "remaining": "0", "reset": unix(3600), "retry-after": "3000"})
		w.Advance(50 * time.Minute)
		c.expect("/", 200)
	})

	rule(t, "a block has a Retry-After even under shadow limits alone", func(t *testing.T) {
		l := frozen(perMinute(1).Shadow())
		require.NoError(t, l.Block(t.Context(), "127.0.0.1", 90*time.Second))
		s.serve(t, hello, limit(l)).get("/").is(t, 429, fields{"retry-after": "90"})
	})

	rule(t, "PerLimit describes each enforced limit, in a refusal and a block too", func(t *testing.T) {
		l := frozen(perMinute(5).PerRequest().Named("requests"), core.FixedWindow(100, time.Hour).Named("tokens"), perMinute(1).Shadow())
		c := s.serve(t, hello, limitWith(l, Config{Headers: reply.PerLimit, Cost: costInQuery}))
		want := fields{
			"limit-requests": "5", "remaining-requests": "4", "reset-requests": "60",
			"limit-tokens": "100", "remaining-tokens": "30", "reset-tokens": "3600",
		}
		c.get("/?cost=70").is(t, 200, want)
		want["retry-after"] = "3600"
		c.get("/?cost=70").is(t, 429, want)
		require.NoError(t, l.Block(t.Context(), "127.0.0.1", 2*time.Minute))
		want["retry-after"], want["reset-requests"], want["remaining-requests"], want["remaining-tokens"] = "120", "120", "0", "0"
		c.get("/?cost=1").is(t, 429, want)
	})

	rule(t, "of stacked limits with one name, PerLimit shows the tighter", func(t *testing.T) {
		cfg := Config{Headers: reply.PerLimit}
		c := s.serve(t, hello, limitWith(frozen(perMinute(9)), cfg), limitWith(frozen(perMinute(3)), cfg), limitWith(frozen(perMinute(5)), cfg))
		c.get("/").is(t, 200, fields{"limit-1m": "3", "remaining-1m": "2", "reset-1m": "60"})
	})
}
