package redisstore_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func dial(t *testing.T, opts *redis.Options) *redis.Client {
	return testredis.Closing(t, redis.NewClient(opts))
}

// startTLS runs a server that closes connections after a second of idleness.
func startTLS(t *testing.T) *redis.Options {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "server.pem")
	require.NoError(t, os.WriteFile(file, both, 0o600))

	port, err := testredis.FreePort()
	require.NoError(t, err)
	testredis.Start(t, "tls-port "+port, "tls-cert-file "+file, "tls-key-file "+file, "tls-auth-clients no", "timeout 1")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(both)
	return &redis.Options{Addr: "127.0.0.1:" + port, TLSConfig: &tls.Config{RootCAs: roots}}
}

func TestIdleTLSConnectionsThatTheServerClosed(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(strconv.Itoa(protocol), func(t *testing.T) {
			t.Parallel()
			opts := startTLS(t)
			opts.Protocol = protocol
			l := hourly(dial(t, opts), longTimeout)
			together(32, func(i int) { allow(t, l, strconv.Itoa(i)) })
			time.Sleep(3 * time.Second)
			together(32, func(i int) { assert.EqualValues(t, 998, allow(t, l, strconv.Itoa(i)).Remaining) })
		})
	}
}

// Opening a connection takes a good part of the timeout, which must not pass for the network's latency.
func TestIdleTLSConnectionsAtADistance(t *testing.T) {
	t.Parallel()
	opts := startTLS(t)
	proxy := testredis.NewProxy(t, &testredis.Server{Addr: opts.Addr})
	proxy.Lag(400 * ms)
	opts.Addr = proxy.Addr
	l := hourly(dial(t, opts), 5*time.Second)
	for i := range int64(3) {
		if i > 0 {
			time.Sleep(3 * time.Second)
		}
		require.Equal(t, 999-i, allow(t, l, "a").Remaining)
	}
}

func TestOneSlowReplyDoesNotEndTheCareForIdleTLSConnections(t *testing.T) {
	t.Parallel()
	opts := startTLS(t)
	proxy := testredis.NewProxy(t, &testredis.Server{Addr: opts.Addr})
	opts.Addr = proxy.Addr
	l := hourly(dial(t, opts), 4*time.Second)
	allow(t, l, "a")
	proxy.Lag(1100 * ms)
	allow(t, l, "a")
	proxy.Lag(0)
	time.Sleep(3 * time.Second)
	allow(t, l, "a")
}

func TestLogSaysThatTheConnectionWasRefused(t *testing.T) {
	t.Parallel()
	for _, wasUp := range []bool{true, false} {
		server := testredis.Start(t)
		s := newService(server.Client(t), redisstore.Config{Timeout: 350 * ms}, core.FailClosed, core.FixedWindow(10, time.Hour))
		if wasUp {
			recovers(t, s.Limiter, "a")
			recovers(t, s.Limiter, "a")
		}
		server.Kill()
		_, _ = s.admit("a", 1)
		assert.Contains(t, s.log.String(), "connection refused")
	}
}

// A URL's dial_timeout of 0 or less stands for none. The newest go-redis makes that a DialTimeout
// of 0. The oldest leaves it negative, and its own dialer then gives up before it has begun.
func TestLogNamesTheTrueCauseWithoutADialTimeout(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	server.Kill()
	for _, value := range []string{"0", "0s", "-1", "-3s"} {
		for name, dialer := range map[string]func(context.Context, string, string) (net.Conn, error){"default": nil, "own": new(net.Dialer).DialContext} {
			t.Run(value+" with the "+name+" dialer", func(t *testing.T) {
				t.Parallel()
				opts, err := redis.ParseURL("redis://" + server.Addr + "?dial_timeout=" + value)
				require.NoError(t, err)
				opts.Dialer, opts.DialerRetryTimeout = dialer, time.Minute // The client's own error must not come first.
				client, want := dial(t, opts), "connection refused"
				if dialer == nil && client.Options().DialTimeout < 0 {
					want = "cannot connect with dial_timeout=0"
				}
				s := newService(client, redisstore.Config{Timeout: time.Second}, core.FailClosed, core.FixedWindow(10, time.Hour))
				_, _ = s.admit("a", 1)
				assert.Contains(t, s.log.String(), want)
			})
		}
	}
}

func TestProxysErrorIsNoProofThatNothingRan(t *testing.T) {
	t.Parallel()
	proxy := testredis.NewProxy(t, testredis.Start(t))
	s := newService(dial(t, &redis.Options{Addr: proxy.Addr}), redisstore.Config{Timeout: longTimeout}, core.FailClosed, core.FixedWindow(100, time.Hour))
	s.store.Uncounted("api")
	ticket, err := s.Reserve(t.Context(), "a", 1)
	require.NoError(t, err)
	proxy.ReplaceNextReply("-upstream failure\r\n")
	require.ErrorContains(t, ticket.Settle(t.Context(), 10), "upstream failure")
	require.NoError(t, ticket.Settle(t.Context(), 10))
	assert.EqualValues(t, 89, allow(t, s.Limiter, "a").Remaining, "the charge had run, and must not be repeated")
}

func TestFlappingServerLogsAFewLines(t *testing.T) {
	t.Parallel()
	proxy := testredis.NewProxy(t, testredis.Start(t))
	s := newService(dial(t, &redis.Options{Addr: proxy.Addr}), redisstore.Config{Timeout: longTimeout}, core.FailLocal, core.FixedWindow(100, time.Hour)).warm(t)
	s.store.Uncounted("api")
	for range 20 {
		proxy.DropNextReply()
		for range 2 {
			_, _ = s.admit("a", 1)
		}
	}
	assert.Equal(t, 5, strings.Count(s.log.String(), "\n"), s.log.String())
}

func hangUp(t *testing.T, l *core.Limiter, key string) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
	defer cancel()
	_, err := l.Allow(ctx, key)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestCallAbandonedWhileConnectingIsNotCounted(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	l := hourly(server.Client(t), longTimeout)
	allow(t, hourly(server.Client(t), longTimeout), "loads the script")
	require.NoError(t, server.Freeze())
	hangUp(t, l, "a")
	require.NoError(t, server.Thaw())
	testredis.Await(t, "its batch is over", func() bool {
		scripts, _, _ := server.Scripts()
		return scripts == 3
	})
	assert.EqualValues(t, 999, allow(t, l, "a").Remaining)
}
