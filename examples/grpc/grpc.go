// Package grpclimit limits the calls to a gRPC or Connect server. It is a recipe to copy,
// in a module of its own so that Sluice requires neither.
package grpclimit

import (
	"context"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// ForGRPC returns the options for grpc.NewServer that limit each call by its key.
func ForGRPC(limiter *core.Limiter, key func(context.Context) string) []grpc.ServerOption {
	limit := func(ctx context.Context, serve func() error) error {
		if method, _ := grpc.Method(ctx); isHealthCheck(method) {
			return serve()
		}
		a, err := limiter.Admit(ctx, key(ctx), 1, core.AdmitOptions{Wait: true}) // It waits out a leaky bucket's delay.
		if err != nil {
			return status.Error(codes.Unavailable, "the call could not be admitted")
		}
		if !a.Allowed {
			return refusal(ctx, a.RetryAfter)
		}
		defer a.Ticket.Release() // under InFlight
		return serve()
	}
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (res any, err error) {
			err = limit(ctx, func() error { res, err = next(ctx, req); return err })
			return res, err
		}),
		grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return limit(stream.Context(), func() error { return next(srv, stream) })
		}),
	}
}

// A refused health check would take a healthy server out of service.
func isHealthCheck(method string) bool { return strings.HasPrefix(method, "/grpc.health.v1.Health/") }

func refusal(ctx context.Context, wait time.Duration) error {
	// A client with retries sleeps for as long as this trailer says. With -1 it gives up at once.
	pushback := wait.Milliseconds() + 1
	if deadline, ok := ctx.Deadline(); wait > 5*time.Second || ok && wait >= time.Until(deadline) {
		pushback = -1
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(pushback, 10)))
	s, err := status.New(codes.ResourceExhausted, "over the limit").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	if err != nil {
		return err
	}
	return s.Err()
}
