package adapter_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
