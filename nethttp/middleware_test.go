package nethttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func get(h http.Handler) int {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Code
}

func TestHandlersOfOneMiddlewareShareItsBudget(t *testing.T) {
	limit := nethttp.New(core.FixedWindow(1, time.Hour))
	assert.Equal(t, 404, get(limit(http.NotFoundHandler())))
	assert.Equal(t, 429, get(limit(http.NotFoundHandler())))
}

func TestPeerAsOtherMiddlewareRewritesIt(t *testing.T) {
	for addr, want := range map[string]string{
		"198.51.100.7": "198.51.100.7", "2001:db8::1": "2001:db8::/64", "[fe80::1%eth0]:80": "fe80::/64", "": "unix",
	} {
		assert.Equal(t, want, keyfuncs.IP()(nethttp.Request(&http.Request{RemoteAddr: addr})), addr)
	}
}

func TestPaceIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, ran := time.Now(), make(chan time.Duration, 7)
		h := nethttp.New(core.LeakyBucket(6, time.Hour).WithBurst(6))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			ran <- time.Since(start)
		}))
		for range 6 {
			go get(h)
		}
		synctest.Wait()
		assert.Equal(t, 429, get(h))
		for i := range 6 {
			assert.Equal(t, time.Duration(i)*10*time.Minute, <-ran)
		}
	})
}

// Outer middleware, such as a tracer's, reads the pattern that the mux sets in place.
func TestPatternReachesOuterMiddleware(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/users/{id}", http.NotFoundHandler())
	for _, cfg := range []nethttp.Config{{}, {Count: func(int) bool { return true }}} {
		r := httptest.NewRequest(http.MethodGet, "/users/1", nil)
		nethttp.NewWithConfig(core.FixedWindow(1, time.Hour), cfg)(mux).ServeHTTP(httptest.NewRecorder(), r)
		assert.Equal(t, "/users/{id}", r.Pattern)
	}
}

func TestCountKeepsWhatEachProtocolCanDo(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			seen := make(chan int, 1)
			limit := nethttp.NewWithConfig(core.FixedWindow(1, time.Hour), nethttp.Config{Count: func(status int) bool {
				seen <- status
				return true
			}})
			server := httptest.NewUnstartedServer(limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, hijacks := w.(http.Hijacker)
				pusher, pushes := w.(http.Pusher)
				assert.Equal(t, !http2, hijacks)
				assert.Equal(t, http2, pushes)
				if pushes { // only the server's own Push checks the target
					assert.ErrorContains(t, pusher.Push("relative", nil), "absolute")
				}
				assert.NotNil(t, w.(interface{ CloseNotify() <-chan bool }).CloseNotify())

				_, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader(""))
				assert.NoError(t, err)
				w.WriteHeader(http.StatusAccepted) // still in time: nothing was copied
				_, err = w.(io.ReaderFrom).ReadFrom(strings.NewReader("hello"))
				assert.NoError(t, err)
			})))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()

			res, err := server.Client().Get(server.URL)
			require.NoError(t, err)
			defer res.Body.Close()
			body, err := io.ReadAll(res.Body)
			require.NoError(t, err)
			assert.Equal(t, "hello", string(body))
			assert.Equal(t, http.StatusAccepted, res.StatusCode)
			assert.Equal(t, http.StatusAccepted, <-seen)
		})
	}
}

func TestLateHeadersSurviveAPanic(t *testing.T) {
	limit := nethttp.NewWithConfig(core.Daily(5, nil), nethttp.Config{Headers: reply.Late})
	w := httptest.NewRecorder()
	assert.Panics(t, func() {
		limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("bug") })).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	})
	assert.Equal(t, "4", w.Header().Get("X-RateLimit-Remaining"))
}

func TestLateHeadersComeBeforeACopiedBody(t *testing.T) {
	body := strings.Repeat("x", 2000)
	limit := nethttp.NewWithConfig(core.Daily(5, nil), nethttp.Config{Headers: reply.Late})
	w := httptest.NewRecorder()
	limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader(body))
		assert.NoError(t, err)
		assert.EqualValues(t, len(body), n)
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	res := w.Result()
	defer res.Body.Close()
	assert.Equal(t, "4", res.Header.Get("X-RateLimit-Remaining"))
	assert.Equal(t, body, w.Body.String())
}

func TestLateCountsItsSecondsFromWhenTheReplyGoesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := nethttp.NewWithConfig(core.FixedWindow(5, time.Minute), nethttp.Config{
			Headers: reply.Late | reply.XRateLimitDelta | reply.PerLimit | reply.IETF,
		})
		w := httptest.NewRecorder()
		limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(20 * time.Second) })).
			ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, "40", w.Header().Get("X-RateLimit-Reset"))
		assert.Equal(t, "40", w.Header().Get("X-RateLimit-Reset-1m"))
		assert.Equal(t, `"default.1m";a=4;w=40;r=4;t=40`, w.Header().Get("RateLimit"))
	})
}

// flushSignal tells when a whole reply has reached its client.
type flushSignal struct {
	*httptest.ResponseRecorder
	arrived chan<- int
}

func (w flushSignal) Flush() { w.arrived <- w.Code }

func TestClientWhoseReplyCameBeforeItsHandlerReturnedIsNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := nethttp.New(core.InFlight(1))(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(10 * time.Millisecond)
		}))
		arrived := make(chan int)
		for range 5 {
			go func() {
				w := flushSignal{httptest.NewRecorder(), arrived}
				if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code != http.StatusOK {
					w.Flush()
				}
			}()
			assert.Equal(t, http.StatusOK, <-arrived)
		}
		time.Sleep(time.Second)
	})
}

func TestCountSeesTheStatusOfAnInnerTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []int
		limit := nethttp.NewWithConfig(core.Daily(5, nil), nethttp.Config{Count: func(status int) bool {
			seen = append(seen, status)
			return true
		}})
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		get(limit(http.TimeoutHandler(slow, time.Second, "")))
		time.Sleep(time.Minute)
		assert.Equal(t, []int{503}, seen)
	})
}
