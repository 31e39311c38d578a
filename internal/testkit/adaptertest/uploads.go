package adaptertest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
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

	size := 8 << 10
	if !s.OnNetHTTP() { // fasthttp has read that much before it calls a handler.
		size = 9 << 10
	}
	for name, body := range map[string]string{
		"its length": fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, upload[:size]),
		"chunks":     fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, upload[:size]),
	} {
		rule(t, "an upload with "+name+" is refused at once, and not charged, if its turn would come after the ReadTimeout", func(t *testing.T) {
			l := frozen(core.LeakyBucket(1, 2*patience).WithBurst(5))
			c := serve(t, 2*patience, limit(l))
			assert.Equal(t, "65536", c.post(upload).body)
			assert.Contains(t, c.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n"+body), "HTTP/1.1 429")
			assert.EqualValues(t, 4, left(t, l))
		})
	}

	// held returns the status of a request on a net/http server with those timeouts, and how long it took.
	held := func(t *testing.T, server *http.Server, body string, app App) (int, time.Duration) {
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.ServerContextKey, server), http.MethodPost, "/", strings.NewReader(body))
		res, start := httptest.NewRecorder(), time.Now()
		s.handler(app).ServeHTTP(res, r)
		return res.Code, time.Since(start)
	}

	rule(t, "the ReadTimeout does not bind a request without a body, nor a check", func(t *testing.T) {
		s.needNetHTTP(t)
		synctest.Test(t, func(t *testing.T) {
			l := core.MustNew(core.Config{Limits: []core.Limit{core.LeakyBucket(1, time.Second)}})
			server, check := &http.Server{ReadTimeout: 500 * time.Millisecond}, s.NewCheck(l, Config{})
			held(t, server, "", oneRoute(hello, limit(l)))
			status, took := held(t, server, "", oneRoute(hello, limit(l)))
			assert.Equal(t, 200, status)
			assert.Equal(t, time.Second, took)
			status, took = held(t, server, "body", oneRoute(func(c Context) error {
				_, _, err := check(c, "", int64(len(c.Body())))
				return err
			}))
			assert.Equal(t, 200, status)
			assert.Equal(t, time.Second, took)
		})
	})

	rule(t, "a gate sheds a request before the server's timeouts, and counts that", func(t *testing.T) {
		s.needNetHTTP(t)
		for _, server := range []*http.Server{{ReadTimeout: time.Second, WriteTimeout: time.Minute}, {ReadTimeout: time.Minute, WriteTimeout: time.Second}} {
			synctest.Test(t, func(t *testing.T) {
				gate := core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: time.Hour})
				_, err := gate.Enter(t.Context(), "somebody else")
				require.NoError(t, err)
				status, took := held(t, server, "body", oneRoute(hello, limit(gate)))
				assert.Equal(t, 503, status)
				assert.Equal(t, 900*time.Millisecond, took)
				assert.EqualValues(t, 1, gate.Stats().Shed)
			})
		}
	})

	rule(t, "the rest of a refused upload is not taken for the next request", func(t *testing.T) {
		c := serve(t, patience, limit(frozen(perMinute(1))))
		c.expect("/", 200)
		replies := c.sendRaw(fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%sGET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n", len(upload), upload))
		assert.Contains(t, replies, "HTTP/1.1 429")
		assert.Equal(t, strings.Count(replies, "HTTP/1.1 "), strings.Count(replies, "HTTP/1.1 429"), replies)
	})
}

// sendRaw returns all that the server sends until it closes the connection. Go's client would
// sometimes report a failed write in place of a reply that came before the upload's end.
func (c *client) sendRaw(requests string) string {
	conn, err := net.Dial("tcp", c.addr.String())
	require.NoError(c.t, err)
	defer conn.Close()
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(patience)))
	go func() { _, _ = io.WriteString(conn, requests) }()
	replies, _ := io.ReadAll(conn) // A close with unread bytes ends in a reset.
	return string(replies)
}
