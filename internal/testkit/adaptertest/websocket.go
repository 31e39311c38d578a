package adaptertest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket" // The frameworks need its module anyway, so it adds nothing to users' module graphs.
)

// Upgrade is [Context.Upgrade] on net/http.
func Upgrade(w http.ResponseWriter, r *http.Request, greeting string) error {
	return upgradeWith(w, r, nil, greeting)
}

// upgradeWith leaves the 101 to a library, which adds only that header to it.
func upgradeWith(w http.ResponseWriter, r *http.Request, header http.Header, greeting string) (err error) {
	if r.Header.Get("Upgrade") == "" {
		w.WriteHeader(http.StatusBadRequest)
		return errors.New("the client asks for no WebSocket")
	}
	websocket.Server{Config: websocket.Config{Header: header}, Handler: func(conn *websocket.Conn) {
		_, err = io.WriteString(conn, greeting)
		_, _ = io.Copy(io.Discard, conn)
	}}.ServeHTTP(w, r)
	return err
}

// openWebSocket returns the socket and the reply that opened it, once the server has sent "hello".
func (c *client) openWebSocket(target string) (io.Closer, response) {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.addr.String())
	require.NoError(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, "GET "+target+" HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: c2l4dGVlbiBieXRlcyEhIQ==\r\n\r\n")
	require.NoError(c.t, err)

	received := bufio.NewReader(conn)
	res, err := http.ReadResponse(received, nil)
	require.NoError(c.t, err)
	defer res.Body.Close()
	require.Equal(c.t, http.StatusSwitchingProtocols, res.StatusCode)
	const hello = "\x81\x05hello" // a final text frame of five bytes
	frame, err := received.Peek(len(hello))
	require.NoError(c.t, err)
	require.Equal(c.t, hello, string(frame))
	return webSocket{conn}, response{status: res.StatusCode, header: res.Header}
}

type webSocket struct{ net.Conn }

// Close sends a closing frame first. Without one, the server would see a client that has hung up.
func (s webSocket) Close() error {
	_, err := io.WriteString(s, "\x88\x80mask")
	return errors.Join(err, s.Conn.Close())
}

// upgrade returns the reply that opens a WebSocket, and closes that.
func (c *client) upgrade(target string) response {
	c.t.Helper()
	socket, res := c.openWebSocket(target)
	require.NoError(c.t, socket.Close())
	return res
}
