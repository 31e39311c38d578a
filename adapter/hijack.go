package adapter

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
	"weak"
)

// takeOver notes a hijack on net/http, and returns the connection for the handler.
func (p *Pass) takeOver(conn net.Conn) net.Conn {
	p.Hijacked()
	if p = cmp.Or(p.first, p); p.limiter == nil || p.release == nil {
		return conn
	}
	p.conns.Add(1)
	return &heldConn{conn, newProlonged(p.letGo)}
}

// heldConn is a hijacked connection that holds its request's permits until it is closed. It keeps
// the methods that proxies and event loops look for.
type heldConn struct {
	net.Conn
	rest io.Closer
}

func (c *heldConn) Close() error {
	defer c.rest.Close()
	return c.Conn.Close()
}

// NetConn returns the connection beneath, as that of crypto/tls does.
func (c *heldConn) NetConn() net.Conn { return c.Conn }

func (c *heldConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *heldConn) SyscallConn() (syscall.RawConn, error) {
	if conn, ok := c.Conn.(syscall.Conn); ok {
		return conn.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// AfterClose returns a closer that closes rest, but not before conn has been closed or garbage collected. It is
// for the result of [Pass.Prolong], on a server that leaves a hijacked connection to the handler and cannot wrap it.
//
// It polls, at most a second apart. For a connection that is neither TCP nor Unix, under TLS or not, it returns rest.
func AfterClose(conn net.Conn, rest io.Closer) io.Closer {
	switch conn := conn.(type) {
	case *net.TCPConn:
		return afterClose{isOpenFunc(conn), rest}
	case *net.UnixConn:
		return afterClose{isOpenFunc(conn), rest}
	case interface{ NetConn() net.Conn }:
		return AfterClose(conn.NetConn(), rest)
	}
	return rest
}

// isOpenFunc refers to the connection weakly, so that Go still closes one which its owner has dropped.
func isOpenFunc[T any, C interface {
	*T
	syscall.Conn
}](conn C) func() bool {
	ref := weak.Make((*T)(conn))
	return func() bool {
		conn := C(ref.Value())
		if conn == nil {
			return false
		}
		raw, err := conn.SyscallConn()
		return err == nil && raw.Control(func(uintptr) {}) == nil
	}
}

type afterClose struct {
	isOpen func() bool
	rest   io.Closer
}

func (a afterClose) Close() error {
	a.poll(time.Millisecond)
	return nil
}

func (a afterClose) poll(pause time.Duration) {
	if !a.isOpen() {
		a.rest.Close()
		return
	}
	time.AfterFunc(pause, func() { a.poll(min(pause+pause/10, time.Second)) })
}
