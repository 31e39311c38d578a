package grpclimit

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// ForConnectV1 limits each call to a handler of Connect v1 by its key. Pass it to connect.WithInterceptors.
type ForConnectV1 struct {
	Limiter *core.Limiter
	Key     func(context.Context) string
}

func (i ForConnectV1) limit(ctx context.Context, spec connect.Spec, serve func() error) error {
	if strings.HasPrefix(spec.Procedure, "/grpc.health.v1.Health/") { // Health checks are never refused.
		return serve()
	}
	a, err := i.Limiter.Admit(ctx, i.Key(ctx), 1, core.AdmitOptions{Wait: true}) // It waits out a leaky bucket's delay.
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, errors.New("the call could not be admitted"))
	}
	if !a.Allowed {
		refusal := connect.NewError(connect.CodeResourceExhausted, errors.New("over the limit"))
		if retry, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(a.RetryAfter)}); err == nil {
			refusal.AddDetail(retry)
		}
		return refusal
	}
	defer a.Ticket.Release() // under InFlight
	return serve()
}

// WrapUnary limits a call that has one reply.
func (i ForConnectV1) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
		err = i.limit(ctx, req.Spec(), func() error { res, err = next(ctx, req); return err })
		return res, err
	}
}

// WrapStreamingHandler counts a whole stream as one call.
func (i ForConnectV1) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return i.limit(ctx, conn.Spec(), func() error { return next(ctx, conn) })
	}
}

// WrapStreamingClient changes nothing, since this interceptor is for servers.
func (ForConnectV1) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
