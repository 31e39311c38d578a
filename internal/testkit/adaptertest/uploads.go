package adaptertest

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// uploads holds the rules for a body that is still unread when its request is decided.
func (s suite) uploads(t *testing.T) {
	upload := strings.Repeat("x", 64<<10)
	serve := func(t *testing.T, readTimeout time.Duration, use ...Middleware) *client {
		app := oneRoute(func(c Context) error { return c.Write(strconv.Itoa(len(c.Body()))) }, use...)
		app.ReadTimeout = readTimeout
		return s.start(t, listen(t), app)
	}

	for name, length := range map[string]int64{"its length": 8 << 10, "chunks": -1} {
		rule(t, "an upload with "+name+" is refused at once, and not charged, if its turn would come after the ReadTimeout", func(t *testing.T) {
			l := frozen(core.LeakyBucket(1, 2*patience).WithBurst(5))
			c := serve(t, 2*patience, limit(l))
			assert.Equal(t, "65536", c.post(upload).body)
			req := c.request(http.MethodPost, "/", upload[:8<<10])
			req.ContentLength = length
			assert.Equal(t, 429, c.do(req).status)
			assert.EqualValues(t, 4, left(t, l))
		})
	}

	rule(t, "a request without a body is held beyond the ReadTimeout", func(t *testing.T) {
		l := frozen(core.LeakyBucket(1, 500*time.Millisecond))
		_, err := l.Allow(t.Context(), "127.0.0.1")
		require.NoError(t, err)
		serve(t, 550*time.Millisecond, limit(l)).expect("/", 200)
	})

	rule(t, "a gate sheds an upload before its ReadTimeout", func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: 2 * patience})
		_, err := gate.Enter(t.Context(), "somebody else")
		require.NoError(t, err)
		res := serve(t, 500*time.Millisecond, limit(gate)).post("body")
		assert.Equal(t, 503, res.status)
		assert.NotEmpty(t, res.header.Get("Retry-After"))
	})

	rule(t, "the rest of a refused upload is not taken for the next request", func(t *testing.T) {
		c := serve(t, patience, limit(frozen(perMinute(1))))
		c.expect("/", 200)
		if res, err := c.try(c.request(http.MethodPost, "/", upload)); err == nil { // A closed connection may cut the upload short.
			assert.Equal(t, 429, res.status)
		}
		c.expect("/", 429)
	})
}
