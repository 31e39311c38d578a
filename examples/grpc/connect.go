package grpclimit

import (
	"context"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// ForConnect returns the interceptor for connect.NewServer that limits each call by its key.
func ForConnect(limiter *core.Limiter, key func(context.Context) string) connect.ServerInterceptor {
	return func(next connect.ServerFunc) connect.ServerFunc {
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			if strings.HasPrefix(spec.Procedure, "/grpc.health.v1.Health/") { // Health checks are never refused.
				return next(ctx, spec, stream)
			}
			a, err := limiter.Admit(ctx, key(ctx), 1, core.AdmitOptions{Wait: true}) // It waits out a leaky bucket's delay.
			if err != nil {
				return connect.NewError(connect.CodeUnavailable, "the call could not be admitted")
			}
			if !a.Allowed {
				retry, _ := connectproto.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(a.RetryAfter)})
				return connect.NewError(connect.CodeResourceExhausted, "over the limit").WithDetail(retry)
			}
			defer a.Ticket.Release() // under InFlight
			return next(ctx, spec, stream)
		}
	}
}
