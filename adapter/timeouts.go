package adapter

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/view"
)

// longestHold returns how long a request may be held, or 0 for no limit. After its WriteTimeout a net/http
// server can send nothing, and after a ReadTimeout no body can be read. The last tenth is left for the handler.
func longestHold(x *Exchange) time.Duration {
	server := serverOf(x)
	timeout := readTimeout(x, server)
	if server != nil && server.WriteTimeout > 0 {
		timeout = min(cmp.Or(timeout, server.WriteTimeout), server.WriteTimeout)
	}
	return mostOf(timeout)
}

func mostOf(timeout time.Duration) time.Duration { return timeout - timeout/10 }

func serverOf(x *Exchange) *http.Server {
	server, _ := x.Context.Value(http.ServerContextKey).(*http.Server)
	return server
}

// readTimeout returns how long the server allows for reading the request's body, or 0 if there is no body or no limit.
func readTimeout(x *Exchange, server *http.Server) time.Duration {
	if server != nil && server.ReadTimeout > 0 && view.HasHTTPBody(x.Request) {
		return server.ReadTimeout
	}
	return max(x.ReadTimeout, 0)
}
