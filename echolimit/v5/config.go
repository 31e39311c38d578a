package echolimit

import (
	"log/slog"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// Config configures [NewWithConfig] and [NewCheck]. Every field is optional.
// A [core.Gate] takes only Key, Priority, Skip, OnRefused and Logger.
type Config struct {
	// Key says who a request is counted against. Default: [keyfuncs.IP]. A
	// request with an empty key is counted by its client's address.
	Key keyfuncs.Func

	// Member says which member of its key a request is from, such as a user of an
	// organisation: see [core.Limiter.Member]. Default: [keyfuncs.IP], if the limiter
	// has a PerMember limit. An empty member falls back to the address, as a key does.
	Member keyfuncs.Func

	// Skip lets a request through uncounted, and without headers.
	Skip func(*echo.Context) bool

	// Cost is how many units a request spends. Default: 1.
	Cost func(*echo.Context) int64

	// LimiterFor picks a request's limiter, such as its account's
	// [core.Limiter.Plan]. A nil result means the Policy.
	LimiterFor func(*echo.Context) *core.Limiter

	// Priority is only for a [core.Gate], which serves a higher one sooner and sheds it
	// later. Take it from what a client cannot choose freely, such as its route or its plan. Default: 0.
	Priority func(*echo.Context) int

	// Count is given the reply's status. If it returns false the cost is given
	// back, unless the handler settled the ticket. A panic always counts, as does
	// a client that left, unless an inner limiter kept it from the handler. For a handler's error it is the status that the
	// error handler writes.
	Count func(status int) bool

	// KeepTicket makes the request's ticket available to [Ticket].
	KeepTicket bool

	// Headers is the style of the rate-limit headers. Default: [reply.XRateLimit].
	Headers reply.Headers

	// OnRefused writes the reply to a request that is not admitted. The rate-limit
	// headers and "Cache-Control: no-store" are already set, and the status is the
	// refusal's unless it sets another.
	OnRefused func(*echo.Context, reply.Refusal) error

	// Logger is told of store outages, and once of each mistake in the set-up, such
	// as a proxy that is counted as a client. It is never given a key.
	// Default: the limiter's [core.Config.Logger] for outages, and otherwise [slog.Default].
	Logger *slog.Logger
}

func (cfg Config) engine() adapter.Config[*echo.Context] {
	return adapter.Config[*echo.Context]{
		Key: cfg.Key, Member: cfg.Member, Skip: cfg.Skip, Cost: cfg.Cost, LimiterFor: cfg.LimiterFor, Count: cfg.Count,
		Priority: cfg.Priority, KeepTicket: cfg.KeepTicket, Headers: cfg.Headers, Logger: cfg.Logger,
		Kept: func(c *echo.Context) any {
			return request{adapter.HTTPRequest{R: c.Request()}, c}.Value(adapter.PassKey)
		},
	}
}
