package adaptertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// panicOf is what f panics with, as text.
func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return
}

func (s suite) startup(t *testing.T) {
	for _, tc := range []struct {
		name   string
		policy core.Policy
		names  string
	}{
		{"a nil Policy", nil, "Policy is nil"},
		{"a nil Limiter", (*core.Limiter)(nil), "core.New"},
		{"a zero Limiter", new(core.Limiter), "core.New"},
		{"the zero Limit", core.Limit{}, "zero Limit"},
		{"an n of 0", perMinute(0), "n is 0"},
		{"a negative period", core.TokenBucket(1, -time.Second), "-1s"},
		{"a burst of 0", core.LeakyBucket(1, time.Second).WithBurst(0), "burst is 0"},
		{"a name with a quote", perMinute(1).Named(`a"b`), `name "a\"b"`},
		{"a name with a line break", perMinute(1).Named("a\r\nb"), `name "a\r\nb"`},
		{"a name that is not ASCII", perMinute(1).Named("é"), `name "é"`},
	} {
		rule(t, tc.name+" panics at start-up, and is named", func(t *testing.T) {
			assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limit(tc.policy))) }), tc.names)
			assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limitWith(tc.policy, Config{}))) }), tc.names)
			assert.Contains(t, panicOf(func() { s.NewCheck(tc.policy, Config{}) }), tc.names)
		})
	}

	rule(t, "NoHeaders with another style, or an unknown one, panics at start-up", func(t *testing.T) {
		for _, style := range []reply.Headers{reply.NoHeaders | reply.XRateLimit, reply.NoHeaders | reply.IETF, 1 << 10} {
			cfg := Config{Headers: style}
			assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limitWith(perMinute(1), cfg))) }), "Config.Headers")
			assert.Contains(t, panicOf(func() { s.NewCheck(perMinute(1), cfg) }), "Config.Headers")
		}
	})

	rule(t, "NewCheck panics on Cost or Count", func(t *testing.T) {
		assert.Contains(t, panicOf(func() { s.NewCheck(perMinute(1), Config{Cost: costInQuery}) }), "Config.Cost")
		assert.Contains(t, panicOf(func() { s.NewCheck(perMinute(1), Config{Count: failures}) }), "Config.Count")
	})
}
