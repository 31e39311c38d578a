package testredis

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands for a bad network in front of a real server.
type Proxy struct {
	Addr string
	drop atomic.Bool
	lag  atomic.Int64
}

// NewProxy forwards connections to s until the test ends.
func NewProxy(t *testing.T, s *Server) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(client, s.Addr)
		}
	}()
	return p
}

// DropNextReply closes a connection in place of the next reply on it.
func (p *Proxy) DropNextReply() { p.drop.Store(true) }

// Lag holds every reply for d.
func (p *Proxy) Lag(d time.Duration) { p.lag.Store(int64(d)) }

func (p *Proxy) forward(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	buf := make([]byte, 1<<16)
	for {
		n, err := server.Read(buf)
		if err != nil || p.drop.Swap(false) {
			return
		}
		time.Sleep(time.Duration(p.lag.Load()))
		if _, err := client.Write(buf[:n]); err != nil {
			return
		}
	}
}
