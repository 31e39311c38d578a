package adapter

import (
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
	for each := p; each != nil; each = each.earlier {
		if each.limiter != nil && each.release != nil {
			each.conns.Add(1)
			rest := newProlonged(each.letGo)
			// The handler may keep only what lies beneath the wrapper, and close that.
			if isOpen := isOpenFunc(conn); isOpen != nil {
				afterClose{isOpen, rest}.poll(longestPoll)
			}
			conn = &heldConn{conn, rest}
		}
	}
	return conn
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
func (c *heldConn) NetConn() net.Conn {
	if inner, ok := c.Conn.(*heldConn); ok { // The request has passed several limiters.
		return inner.NetConn()
	}
	return c.Conn
}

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
	if isOpen := isOpenFunc(conn); isOpen != nil {
		return afterClose{isOpen, rest}
	}
	return rest
}

const longestPoll = time.Second

// isOpenFunc returns nil if the connection has no socket that can be asked.
func isOpenFunc(conn net.Conn) func() bool {
	switch conn := conn.(type) {
	case *net.TCPConn:
		return socketIsOpenFunc(conn)
	case *net.UnixConn:
		return socketIsOpenFunc(conn)
	case interface{ NetConn() net.Conn }:
		return isOpenFunc(conn.NetConn())
	}
	return nil
}

// socketIsOpenFunc refers to the connection weakly, so that Go still closes one which its owner has dropped.
func socketIsOpenFunc[T any, C interface {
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
	time.AfterFunc(pause, func() { a.poll(min(pause+pause/10, longestPoll)) })
}
