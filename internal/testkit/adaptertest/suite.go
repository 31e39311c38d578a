// Package adaptertest is the one suite that every adapter passes, on real
// sockets. An adapter's tests implement [Driver] and call [Run]; the suite
// itself imports no framework.
package adaptertest

import "testing"

// Run holds an adapter to every rule. It replaces slog's default logger for a
// while, so it must not run in parallel with other tests.
func Run(t *testing.T, d Driver) {
	s := suite{d}
	t.Run("address", s.address)
	t.Run("proxies", s.proxies)
	t.Run("keys", s.keys)
	t.Run("members", s.members)
	t.Run("headers", s.headers)
	t.Run("refusals", s.refusals)
	t.Run("options", s.options)
	t.Run("stacking", s.stacking)
	t.Run("pacing", s.pacing)
	t.Run("tickets", s.tickets)
	t.Run("checks", s.checks)
	t.Run("counting", s.counting)
	t.Run("streaming", s.streaming)
	t.Run("layers", s.layers)
	t.Run("server", s.server)
	t.Run("late", s.late)
	t.Run("late among others", s.lateAmongOthers)
	t.Run("warning", s.warning)
	t.Run("startup", s.startup)
	t.Run("hang-ups", s.hangUps)
	t.Run("gate", s.gate)
	t.Run("shed requests", s.shedRequests)
	t.Run("endings at a gate", func(t *testing.T) { s.endings(t, gateHolder) })
	t.Run("in flight", s.inFlight)
	t.Run("endings in flight", func(t *testing.T) { s.endings(t, permitHolder) })
	t.Run("a gate met again", func(t *testing.T) { s.metAgain(t, gateHolder) })
	t.Run("a limiter met again", func(t *testing.T) { s.metAgain(t, permitHolder) })
	t.Run("uploads", s.uploads)
	t.Run("absent values", s.absentValues)
	t.Run("outages", func(t *testing.T) { RunOutages(t, d, newSwitchedBackend) })
}

type suite struct{ Driver }

// rule runs a subtest that is named for what it demands.
func rule(t *testing.T, text string, test func(t *testing.T)) {
	t.Helper()
	if !t.Run(text, test) {
		t.Errorf("broken rule: %s", text)
	}
}

func (s suite) needNetHTTP(t *testing.T) {
	t.Helper()
	if !s.OnNetHTTP() {
		t.Skip("only for frameworks that run on net/http")
	}
}
