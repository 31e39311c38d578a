package redisstore_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestBusyReplicaIsNoOutageButNoticesOne(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		server := testredis.Start(t)
		client := dial(t, &redis.Options{Addr: server.Addr, ReadTimeout: -1}) // Only the store's own timeout can notice a freeze.
		s := newService(client, redisstore.Config{}, core.FailLocal, core.FixedWindow(10, time.Hour))
		_, err := strict(open(server.Client(t)), core.FixedWindow(10, time.Hour)).AllowN(t.Context(), "used-up", 10)
		require.NoError(t, err)

		var got, usedUp tally
		replica := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if key := r.URL.Path[1:]; key == "used-up" {
				usedUp.add(s.admit(key, 1))
			} else {
				got.add(s.admit(key, 1))
			}
			compute(ms / 2)
		}))
		defer replica.Close()
		replica.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 500
		replica.Client().Timeout = time.Minute
		var sent atomic.Int64
		load := func(done func() bool) {
			together(500, func(int) {
				for !done() {
					key := strconv.FormatInt(sent.Add(1), 10)
					if key[len(key)-1] == '0' {
						key = "used-up"
					}
					res, err := replica.Client().Get(replica.URL + "/" + key)
					if !assert.NoError(t, err) || !assert.NoError(t, res.Body.Close()) {
						return
					}
				}
			})
		}
		runtime.GOMAXPROCS(1)

		load(func() bool { return sent.Load() >= 2000 })
		assert.Zero(t, got.degraded.Load()+got.failed.Load(), s.log.String())
		assert.Equal(t, "0 admitted, 0 degraded, 0 failed", usedUp.String())

		require.NoError(t, server.Freeze())
		defer server.Kill()
		load(func() bool { return got.degraded.Load() > 100 })
	})
}

func TestBusyReplicaHasTimeToOpenAConnection(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		l := hourly(dial(t, &redis.Options{Addr: testredis.Start(t).Addr, OnConnect: func(ctx context.Context, conn *redis.Conn) (err error) {
			for range 7 { // With these it takes as many replies as one with DNS, TLS and a password.
				err = conn.Ping(ctx).Err()
			}
			return err
		}}), 0)
		runtime.GOMAXPROCS(1)
		var stop atomic.Bool
		defer stop.Store(true)
		for range 100 {
			go func() {
				for !stop.Load() {
					compute(ms)
					runtime.Gosched()
				}
			}()
		}
		allow(t, l, "a")
	})
}

func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}

func pause(t *testing.T, d time.Duration) {
	script := fmt.Sprintf("kill -STOP %d; sleep %f; kill -CONT %[1]d", os.Getpid(), d.Seconds())
	require.NoError(t, exec.Command("sh", "-c", script).Run())
}

// distant returns a service whose server is so far away, and whose key "a" is used up.
func distant(t *testing.T, lag time.Duration, opts *redis.Options, cfg redisstore.Config) *service {
	server := testredis.Start(t)
	_, err := strict(open(server.Client(t)), core.FixedWindow(10, time.Hour)).AllowN(t.Context(), "a", 10)
	require.NoError(t, err)
	proxy := testredis.NewProxy(t, server)
	opts.Addr = proxy.Addr
	s := newService(dial(t, opts), cfg, core.FailLocal, core.FixedWindow(10, time.Hour)).warm(t)
	proxy.Lag(lag)
	return s
}

func TestPauseOfThisProcessAdmitsNobody(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		s := distant(t, ms, &redis.Options{}, redisstore.Config{})
		s.flood(t, 64, "a")()
		stop := s.flood(t, 64, "a")
		pause(t, 300*ms)
		time.Sleep(200 * ms)
		assert.Equal(t, "0 admitted, 0 degraded, 0 failed", stop().String())
	})
}

func TestPauseOfThisProcessIsNoOutage(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		s := distant(t, 100*ms, &redis.Options{}, redisstore.Config{Timeout: time.Second})
		var got tally
		var wg sync.WaitGroup
		for i := range 16 {
			wg.Go(func() { got.add(s.admit(strconv.Itoa(i), 1)) })
		}
		pause(t, 1200*ms)
		wg.Wait()
		got.add(s.admit("afterwards", 1))
		assert.Equal(t, "17 admitted, 0 degraded, 0 failed", got.String())
	})
}

func TestPauseOfThisProcessGivesALoneCallerNothing(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		s := distant(t, 0, &redis.Options{}, redisstore.Config{})
		var stop atomic.Bool
		var got tally
		var wg sync.WaitGroup
		wg.Go(func() {
			for !stop.Load() {
				got.add(s.admit("a", 1))
			}
		})
		for range 6 {
			time.Sleep(30 * ms)
			pause(t, 150*ms)
		}
		stop.Store(true)
		wg.Wait()
		assert.Equal(t, "0 admitted, 0 degraded, 0 failed", got.String())
	})
}

// interrupted is a connection that can do something just before its next read.
type interrupted struct {
	net.Conn
	by *atomic.Pointer[func()]
}

func (c interrupted) Read(p []byte) (int, error) {
	if f := c.by.Swap(nil); f != nil {
		(*f)()
	}
	return c.Conn.Read(p)
}

func TestPauseThatOutlastsTheClientsOwnTimeoutAdmitsNobody(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		var next atomic.Pointer[func()]
		s := distant(t, longTimeout, &redis.Options{ReadTimeout: 500 * ms, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			return interrupted{conn, &next}, err
		}}, redisstore.Config{Timeout: 600 * ms})
		next.Store(new(func() { pause(t, time.Second) }))
		_, err := s.admit("a", 1)
		assert.ErrorIs(t, err, core.ErrUnavailable)
		assert.ErrorIs(t, err, core.ErrBacklog)
		assert.ErrorContains(t, err, "this process was paused")
		assert.Empty(t, s.log.String())
	})
}
