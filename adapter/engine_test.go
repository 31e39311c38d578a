package adapter_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// plainHeader has none of the methods that a reply.Header may add for speed.
type plainHeader struct{ reply.Header }

func TestARefusalForbidsCachingInAnyHeader(t *testing.T) {
	e := adapter.New(core.FixedWindow(1, time.Hour), adapter.Config[int64]{Cost: func(cost int64) int64 { return cost }})
	h := http.Header{"Cache-Control": {"public"}, "Expires": {"never"}, "X-Trace": {"7"}}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	_, refusal := e.Admit(2, &adapter.Exchange{Context: t.Context(), Request: adapter.HTTPRequest{R: r}, Header: plainHeader{h}})
	assert.NotNil(t, refusal)
	assert.Equal(t, http.Header{"Cache-Control": {"no-store"}, "X-Trace": {"7"}}, h)
}

// It would, if Admit grew too large to be inlined.
func TestAdmitDoesNotAllocateARefusal(t *testing.T) {
	if testing.CoverMode() != "" {
		t.Skip("counting statements prevents inlining")
	}
	e := adapter.New(core.FixedWindow(1000, time.Hour), adapter.Config[struct{}]{Headers: reply.NoHeaders})
	x := adapter.Exchange{Context: t.Context(), Request: adapter.HTTPRequest{R: httptest.NewRequest(http.MethodGet, "/", nil)}, Header: http.Header{}}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if _, refusal := e.Admit(struct{}{}, &x); refusal != nil {
			t.Error(refusal.Status)
		}
	}))
}

// Echo's timeout middleware returns its context to a pool while a request still waits in a gate.
func TestRefundGoesToTheShedRequestThoughItsContextIsReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept atomic.Pointer[adapter.Pass]
		cfg := adapter.Config[string]{Kept: func(string) any { return kept.Load() }}
		quota, gate := core.MustNew(core.Config{Limits: []core.Limit{core.Daily(9, time.UTC)}}), core.MustNewGate(core.GateConfig{Slots: 1})
		_, err := gate.Enter(t.Context(), "another client")
		require.NoError(t, err)
		serve := func(peer string, handler func(*adapter.Exchange)) {
			x := &adapter.Exchange{Context: t.Context(), Request: adapter.HTTPRequest{R: &http.Request{RemoteAddr: peer}}, Header: http.Header{}}
			kept.Store(nil)
			pass, _ := adapter.New(quota, cfg).Admit("", x)
			kept.Store(pass)
			pass.Run(func() int {
				handler(x)
				return 0
			})
		}
		serve("192.0.2.1", func(x *adapter.Exchange) {
			go adapter.New(gate, cfg).Admit("", x)
			synctest.Wait()
		})
		serve("192.0.2.2", func(*adapter.Exchange) { time.Sleep(time.Second) })
		for peer, want := range map[string]int64{"192.0.2.1": 0, "192.0.2.2": 1} {
			usage, err := quota.Usage(t.Context(), peer)
			require.NoError(t, err)
			assert.Equal(t, want, usage[0].Used, peer)
		}
	})
}
