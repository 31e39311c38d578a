package redisstore_test

import (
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
			l := hourly(testredis.Closing(t, redis.NewClient(opts)), patient)
			together(32, func(i int) { allow(t, l, strconv.Itoa(i)) })
			time.Sleep(3 * time.Second)
			together(32, func(i int) { assert.EqualValues(t, 998, allow(t, l, strconv.Itoa(i)).Remaining) })
		})
	}
}

func TestLogSaysThatTheConnectionWasRefused(t *testing.T) {
	t.Parallel()
	for _, wasUp := range []bool{true, false} {
		s := &site{server: testredis.Start(t)}
		s.Limiter = strict(redisstore.New(s.server.Client(t), redisstore.Config{Timeout: 350 * time.Millisecond}), core.FixedWindow(10, time.Hour))
		if wasUp {
			recovers(t, s.Limiter, "a")
			recovers(t, s.Limiter, "a")
		}
		s.server.Kill()
		_, _ = s.admit("a", 1)
		assert.Contains(t, s.log.String(), "connection refused")
	}
}

func TestProxysErrorIsNoProofThatNothingRan(t *testing.T) {
	t.Parallel()
	s := newSite(t, 0, redisstore.Config{Timeout: patient}, core.FailClosed, core.FixedWindow(100, time.Hour))
	ticket, err := s.Reserve(t.Context(), "a", 1)
	require.NoError(t, err)
	s.proxy.ReplaceNextReply("-upstream failure\r\n")
	require.ErrorContains(t, ticket.Settle(t.Context(), 10), "upstream failure")
	require.NoError(t, ticket.Settle(t.Context(), 10))
	assert.EqualValues(t, 89, recovers(t, s.Limiter, "a").Remaining, "the charge had run, and must not be repeated")
}

func TestFlappingServerLogsAFewLines(t *testing.T) {
	t.Parallel()
	s := newSite(t, 0, redisstore.Config{Timeout: patient}, core.FailLocal, core.FixedWindow(100, time.Hour))
	for range 20 {
		s.proxy.DropNextReply()
		for range 2 {
			_, _ = s.admit("a", 1)
		}
	}
	assert.Equal(t, 5, strings.Count(s.log.String(), "\n"), s.log.String())
}
