package adapter

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/view"
)

// longestHold returns how long a request may be held, or 0 for no limit. After its WriteTimeout a net/http
// server can send nothing, and after a ReadTimeout no body can be read. The last tenth is left for the handler.
func longestHold(x *Exchange, beforeBody bool) time.Duration {
	read, write := x.ReadTimeout, time.Duration(0)
	if server, _ := x.Context.Value(http.ServerContextKey).(*http.Server); server != nil {
		if write = max(server.WriteTimeout, 0); server.ReadTimeout > 0 && view.HasHTTPBody(x.Request) {
			read = server.ReadTimeout
		}
	}
	timeout := write
	if beforeBody && read > 0 {
		timeout = min(read, cmp.Or(write, read))
	}
	return timeout - timeout/10
}
