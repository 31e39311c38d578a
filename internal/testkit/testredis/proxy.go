package testredis

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands for a long or bad network in front of a real server.
type Proxy struct {
	Addr   string
	target atomic.Pointer[string]
	lag    atomic.Int64
	next   atomic.Pointer[string] // replaces the next reply
	losing atomic.Bool

	mu       sync.Mutex
	listener net.Listener // nil while it is cut
	clients  map[*net.TCPConn]bool
}

// LaunchProxy forwards connections to addr until it is cut.
func LaunchProxy(addr string) (*Proxy, error) {
	listener, err := listenOnFreePort()
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), clients: map[*net.TCPConn]bool{}}
	p.Redirect(addr)
	p.serve(listener)
	return p, nil
}

// NewProxy forwards connections to s until the test ends.
func NewProxy(t *testing.T, s *Server) *Proxy {
	p, err := LaunchProxy(s.Addr)
	require.NoError(t, err)
	t.Cleanup(p.Cut)
	return p
}

// Cut closes all connections, and refuses new ones.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
	}
	p.listener = nil
	for client := range p.clients {
		// A process that another test is starting holds a copy of the socket for a moment. Close
		// alone would then not tell the client, whose next command would be in doubt.
		_ = client.CloseWrite()
		_ = client.Close()
	}
}

// LoseReplies lets commands through, but closes each connection a second after it should have had a reply.
func (p *Proxy) LoseReplies() { p.losing.Store(true) }

// Mend undoes Cut and LoseReplies.
func (p *Proxy) Mend() error {
	p.losing.Store(false)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.Addr)
	// A process that another test is starting may still hold a copy of the old listener.
	for start := time.Now(); err != nil && time.Since(start) < time.Second; listener, err = net.Listen("tcp", p.Addr) {
		time.Sleep(time.Millisecond)
	}
	if err == nil {
		p.serve(listener)
	}
	return err
}

func (p *Proxy) serve(listener net.Listener) {
	p.listener = listener
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			conn, _ := client.(*net.TCPConn)
			go p.forward(conn, *p.target.Load())
		}
	}()
}

// track adds or removes a connection, and reports whether the proxy is not cut.
func (p *Proxy) track(client *net.TCPConn, open bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[client] = true; !open {
		delete(p.clients, client)
	}
	return p.listener != nil
}

// Redirect sends new connections to another server, as a changed DNS name does. Open ones stay.
func (p *Proxy) Redirect(addr string) { p.target.Store(&addr) }

// DropNextReply closes a connection in place of the next reply on it.
func (p *Proxy) DropNextReply() { p.ReplaceNextReply("") }

// ReplaceNextReply sends text in place of the next reply.
func (p *Proxy) ReplaceNextReply(text string) { p.next.Store(&text) }

// Lag makes every round trip take d longer. As on a real network, replies that
// follow each other are delayed together, and not one after the other.
func (p *Proxy) Lag(d time.Duration) { p.lag.Store(int64(d)) }

// packet is bytes on their way back to the client.
type packet struct {
	data []byte
	due  time.Time
}

func (p *Proxy) forward(client *net.TCPConn, addr string) {
	defer client.Close()
	defer p.track(client, false)
	if !p.track(client, true) {
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	packets := make(chan packet, 1024)
	go p.readReplies(server, packets)
	for packet := range packets {
		time.Sleep(time.Until(packet.due))
		_, _ = client.Write(packet.data) // if the client has gone, the copy above ends the server's side
	}
}

func (p *Proxy) readReplies(server net.Conn, packets chan<- packet) {
	defer close(packets)
	for buf := make([]byte, 1<<16); ; {
		n, err := server.Read(buf)
		if err != nil {
			return
		}
		data := append([]byte(nil), buf[:n]...)
		if text := p.next.Swap(nil); text != nil {
			data = []byte(*text)
		}
		if p.losing.Load() {
			time.Sleep(time.Second) // Any later reply would be taken for this one.
			return
		}
		if len(data) == 0 {
			return
		}
		packets <- packet{data, time.Now().Add(time.Duration(p.lag.Load()))}
	}
}
