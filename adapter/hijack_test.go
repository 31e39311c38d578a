package adapter_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

// hijacking sends one plain request to a handler under InFlight, which hijacks its connection. It returns when the
// middleware has, with the client's end and a function that counts the permits held.
func hijacking(t *testing.T, handle func(conn net.Conn, held func() int64)) (net.Conn, func() int64) {
	l := core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(5)}})
	other, err := l.Reserve(t.Context(), "127.0.0.1", 1) // A second release would free this one.
	require.NoError(t, err)
	t.Cleanup(other.Release)
	held := func() int64 {
		usage, err := l.Usage(t.Context(), "127.0.0.1")
		assert.NoError(t, err)
		return usage[0].Used - 1
	}
	limited := nethttp.New(l)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
			handle(conn, held)
		}
	}))
	returned := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(returned)
		limited.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	client, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	_, err = io.WriteString(client, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	require.NoError(t, err)
	<-returned
	return client, held
}

func TestHandlerThatClosesItsConnectionHoldsThePermitUntilItReturns(t *testing.T) {
	_, held := hijacking(t, func(conn net.Conn, held func() int64) {
		conn.Close()
		conn.Close()
		assert.EqualValues(t, 1, held())
	})
	assert.Zero(t, held())
}

func TestHijackedConnectionKeepsItsPermitAndItsMethodsThroughAHalfClose(t *testing.T) {
	var kept net.Conn
	client, held := hijacking(t, func(conn net.Conn, _ func() int64) { kept = conn })
	require.NoError(t, kept.(interface{ CloseWrite() error }).CloseWrite())
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	_, err = kept.(syscall.Conn).SyscallConn()
	assert.NoError(t, err)
	assert.IsType(t, &net.TCPConn{}, kept.(interface{ NetConn() net.Conn }).NetConn())
	assert.EqualValues(t, 1, held())
	require.NoError(t, kept.Close())
	assert.Zero(t, held())
}

func TestConnectionBeneathTheWrapperHoldsThePermitUntilItIsClosed(t *testing.T) {
	var beneath net.Conn
	_, held := hijacking(t, func(conn net.Conn, _ func() int64) { beneath = conn.(interface{ NetConn() net.Conn }).NetConn() })
	assert.Never(t, func() bool { runtime.GC(); return held() == 0 }, 50*time.Millisecond, time.Millisecond)
	require.NoError(t, beneath.Close())
	require.Eventually(t, func() bool { return held() == 0 }, 30*time.Second, time.Millisecond)
	runtime.KeepAlive(beneath)
}

func TestDroppedConnectionFreesItsPermit(t *testing.T) {
	_, held := hijacking(t, func(net.Conn, func() int64) {})
	require.Eventually(t, func() bool { runtime.GC(); return held() == 0 }, 30*time.Second, time.Millisecond)
}

type closedSignal chan struct{}

func (c closedSignal) Close() error {
	close(c)
	return nil
}

func TestAfterCloseDoesNotKeepADroppedConnectionOpen(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer ln.Close()
	conn, err := net.Dial("tcp", ln.Addr().String())
	require.NoError(t, err)
	rest := make(closedSignal)
	isClosed := func() bool {
		runtime.GC()
		select {
		case <-rest:
			return true
		default:
			return false
		}
	}
	require.NoError(t, adapter.AfterClose(tls.Client(conn, nil), rest).Close())
	assert.False(t, isClosed())
	runtime.KeepAlive(conn)
	require.Eventually(t, isClosed, 30*time.Second, time.Millisecond)
}
