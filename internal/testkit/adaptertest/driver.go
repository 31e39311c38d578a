package adaptertest

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// Driver translates between the suite and one adapter, and decides nothing.
type Driver interface {
	// Build makes the app in the framework. It lets the adapter's panics out.
	Build(App) Server
	// NewCheck and KeyFunc are the adapter's functions of those names.
	NewCheck(core.Policy, Config) Check
	KeyFunc(func(Context) string) keyfuncs.Func
	// OnNetHTTP reports whether the framework runs on net/http, so that it notices a client
	// that leaves, its Server is an [http.Server], and its Context is an [HTTPContext].
	OnNetHTTP() bool
	// ProxySetups lists the ways in which the framework can be told of proxies. The first is the usual one.
	ProxySetups() []ProxySetup
}

// ProxySetup is one way to configure a framework. One that is followed trusts [TrustedProxies].
type ProxySetup struct {
	Name   string
	Header string // what the proxy writes, if the set-up is to be followed; otherwise ""
}

// ProxySetups pairs each of a framework's set-ups with what it does to an app of type A.
type ProxySetups[A any] []struct {
	ProxySetup
	Apply func(A)
}

// List is for [Driver.ProxySetups].
func (all ProxySetups[A]) List() (list []ProxySetup) {
	for _, setup := range all {
		list = append(list, setup.ProxySetup)
	}
	return list
}

// Apply is for [Driver.Build].
func (all ProxySetups[A]) Apply(name string, app A) {
	for _, setup := range all {
		if setup.Name == name {
			setup.Apply(app)
		}
	}
}

// TrustedProxies returns the ranges that hold the suite's proxies.
func TrustedProxies() []string { return []string{"10.0.0.0/8", "fd00::/8", "127.0.0.1/32"} }

// Server is a built [App]; [http.Server] is one.
type Server interface {
	Serve(net.Listener) error
	Close() error
}

// App describes a service in no framework's terms.
type App struct {
	Use    []Middleware // around every route, outermost first
	Routes []Route

	HeaderBytes  int           // if not 0, the server must accept a header this long, up to 1 MB
	WriteTimeout time.Duration // of a net/http server
	ReadTimeout  time.Duration // if it is set, the server leaves it to the handler to read a body
	ProxySetup   string        // the name of one of the driver's; "" for the framework's default
}

// Route takes every method.
type Route struct {
	Path    string // "{id}" stands for a parameter
	Use     []Middleware
	Handler Handler
}

// Handler answers a request. A [StatusError] is its only error.
type Handler func(Context) error

// Middleware is Func if that is set. Otherwise it is the adapter's
// NewWithConfig or, without a Config, its New.
type Middleware struct {
	Func   func(c Context, next func() error) error
	Policy core.Policy
	Config *Config
}

// Config is an adapter's Config.
type Config struct {
	Key        keyfuncs.Func
	Member     keyfuncs.Func
	Skip       func(Context) bool
	Cost       func(Context) int64
	LimiterFor func(Context) *core.Limiter
	Priority   func(Context) int
	Count      func(status int) bool
	KeepTicket bool
	Headers    reply.Headers
	OnRefused  func(Context, reply.Refusal) error
	Logger     *slog.Logger
}

// Check is what an adapter's NewCheck returns.
type Check func(c Context, key string, cost int64) (t *core.Ticket, ok bool, err error)

// Context is a framework's context.
type Context interface {
	// Request and Ticket are the adapter's functions of those names.
	Request() keyfuncs.Request
	Ticket() *core.Ticket

	// Header is the framework's own, which may give a buffer that it reuses.
	Header(name string) string
	Body() string

	// Store keeps a value in the framework's usual place.
	Store(key, value string)
	Context() context.Context
	SetContext(context.Context)

	SetHeader(name, value string)
	Reply(status int, body string) error
	// Write sends a body, and sets no status.
	Write(body string) error
	// Proxy passes the request to the server at that URL, with the framework's usual proxy.
	Proxy(upstream string) error
	// EarlyHints sends a 103.
	EarlyHints()
	// Stream sends and flushes each of events, until that is closed.
	Stream(events <-chan string) error
	// Upgrade opens a WebSocket, sends a short greeting, and serves it until the client closes it.
	Upgrade(greeting string) error
	// Reroute has the app serve the request again under another path, in the framework's own way.
	Reroute(path string) error
}

// HTTPContext is the Context of a framework that runs on net/http.
type HTTPContext interface {
	Writer() http.ResponseWriter
	HTTPRequest() *http.Request
}

// StatusError is a handler's error. Where handlers return errors, only the
// driver's custom error handler knows that it means this status.
type StatusError int

func (e StatusError) Error() string { return http.StatusText(int(e)) }

// Native turns an option over [Context] into one over the framework's context.
// It keeps nil, so that the adapter's default applies.
func Native[C, T any](option func(Context) T, wrap func(C) Context) func(C) T {
	if option == nil {
		return nil
	}
	return func(c C) T { return option(wrap(c)) }
}
