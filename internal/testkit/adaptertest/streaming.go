package adaptertest

import (
	"bufio"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s suite) streaming(t *testing.T) {
	// watched serves handler under two Counts, so that one wraps the other's
	// writer. Its function demands the status that both saw.
	watched := func(t *testing.T, handler Handler) (*client, func(status int)) {
		var w witness
		outermost, done := finishing()
		count := limitWith(perMinute(5), Config{Count: w.count})
		return s.serve(t, handler, outermost, count, count), func(status int) {
			t.Helper()
			receive(t, done)
			assert.Equal(t, []int{status, status}, w.all(), "what Count saw")
		}
	}

	rule(t, "a WebSocket upgrade works under Count, as 101", func(t *testing.T) {
		c, saw := watched(t, func(c Context) error { return c.Upgrade("hello") })
		c.upgrade("/")
		saw(101)
	})

	rule(t, "a server-sent event arrives under Count before its stream ends", func(t *testing.T) {
		events := make(chan string, 1)
		events <- "data: first\n\n"
		end := sync.OnceFunc(func() { close(events) })
		defer end()
		c, saw := watched(t, func(c Context) error {
			c.SetHeader("Content-Type", "text/event-stream")
			return c.Stream(events)
		})
		res, err := c.http.Do(c.request(http.MethodGet, "/", ""))
		require.NoError(t, err)
		defer res.Body.Close()
		line, err := bufio.NewReader(res.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "data: first\n", line)
		assert.Equal(t, "4", res.Header.Get("X-RateLimit-Remaining"))
		end()
		saw(200)
	})

	for name, target := range map[string]string{"written": "/?status=404", "returned": "/?error=404"} {
		rule(t, "after a 103, the final status counts when it is "+name, func(t *testing.T) {
			c, saw := watched(t, func(c Context) error {
				c.EarlyHints()
				return obey(c)
			})
			var interim record[int]
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
					interim.add(status)
					return nil
				},
			})
			c.do(c.request(http.MethodGet, target, "").WithContext(ctx)).leaves(t, 404, "4")
			assert.Equal(t, []int{103}, interim.all())
			saw(404)
		})
	}

	rule(t, "ResponseController works under Count", func(t *testing.T) {
		s.needNetHTTP(t)
		c, saw := watched(t, func(c Context) error {
			rc := http.NewResponseController(c.(HTTPContext).Writer())
			assert.NoError(t, rc.SetReadDeadline(time.Now().Add(patience)))
			assert.NoError(t, rc.SetWriteDeadline(time.Now().Add(patience)))
			assert.NoError(t, rc.EnableFullDuplex())
			assert.NoError(t, rc.Flush())
			return nil
		})
		c.get("/").leaves(t, 200, "4")
		saw(200)
	})

	rule(t, "a status that comes after a flush is not what the client gets", func(t *testing.T) {
		s.needNetHTTP(t)
		c, saw := watched(t, func(c Context) error {
			c.(HTTPContext).Writer().(http.Flusher).Flush()
			return StatusError(500)
		})
		c.expect("/", 200)
		saw(200)
	})
}
