package ginlimit

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// nextStatus runs the rest of the chain, and returns the status of its reply.
func nextStatus(c *gin.Context) (status int, known bool) {
	w := &hijackWatcher{ResponseWriter: c.Writer}
	c.Writer = w
	c.Next()
	if c.Writer == w {
		c.Writer = w.ResponseWriter
	}
	if w.upgraded {
		return http.StatusSwitchingProtocols, true
	}
	leftToOuterMiddleware := len(c.Errors) > 0 && !w.Written() && w.Status() == http.StatusOK
	return w.Status(), !leftToOuterMiddleware
}

// hijackWatcher notices an upgrade, after which Gin still reports 200.
type hijackWatcher struct {
	gin.ResponseWriter
	upgraded bool
}

func (w *hijackWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *hijackWatcher) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	written := w.Written()
	conn, rw, err := w.ResponseWriter.Hijack()
	w.upgraded = w.upgraded || err == nil && !written
	return conn, rw, err
}
