package ginlimit

import (
	"bufio"
	"cmp"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/adapter"
)

// next runs the rest of the chain, and returns the status of its reply. That is 0 if
// the handler has left errors for outer middleware to answer.
func next(c *gin.Context, pass *adapter.Pass) int {
	original := c.Writer
	if watched, watching := pass.Watch(original); watching {
		w := &writer{original, watched, pass}
		c.Writer = w
		defer func() {
			if c.Writer == w {
				c.Writer = original
			}
		}()
	}
	c.Next()
	if len(c.Errors) > 0 && !original.Written() && original.Status() == http.StatusOK {
		return 0
	}
	return cmp.Or(pass.Sent(), original.Status())
}

// writer tells a pass when the header goes out. Gin's own writer holds a status back
// until one of these methods is called, so its WriteHeader sends nothing.
type writer struct {
	gin.ResponseWriter
	watched http.ResponseWriter
	pass    *adapter.Pass
}

func (w *writer) Unwrap() http.ResponseWriter { return w.watched }

func (w *writer) Header() http.Header { return w.watched.Header() }

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.watched).Hijack()
}

func (w *writer) WriteHeaderNow() {
	w.pass.Sending(w.Status())
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(p []byte) (int, error) {
	w.pass.Sending(w.Status())
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	w.pass.Sending(w.Status())
	return w.ResponseWriter.WriteString(s)
}

func (w *writer) Flush() {
	w.pass.Sending(w.Status())
	w.ResponseWriter.Flush()
}
