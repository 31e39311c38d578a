package grpclimit

import (
	"context"
	"net"
	"net/http"
	"testing"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/core"
)

// Each server has gRPC's health service, which needs no generated code of ours. Its Check has one
// reply, and its Watch streams until the client leaves. A call's key is its header "account".
const (
	check = healthpb.Health_Check_FullMethodName
	watch = healthpb.Health_Watch_FullMethodName
)

type (
	request  = healthpb.HealthCheckRequest
	response = healthpb.HealthCheckResponse
)

func serving() *response { return &response{Status: healthpb.HealthCheckResponse_SERVING} }

// A server listens on loopback until the test ends, and returns its address.
type server func(*testing.T, *core.Limiter) (addr string)

func servers() map[string]server {
	return map[string]server{"gRPC": serveGRPC, "Connect": serveConnect, "Connect v1": serveConnectV1}
}

func serveGRPC(t *testing.T, limiter *core.Limiter) string {
	account := func(ctx context.Context) string { return metadata.ValueFromIncomingContext(ctx, "account")[0] }
	server := grpc.NewServer(ForGRPC(limiter, account)...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	t.Cleanup(server.Stop)
	return listen(t, server.Serve)
}

func serveConnect(t *testing.T, limiter *core.Limiter) string {
	server := connect.NewServer(ForConnect(limiter, func(ctx context.Context) string {
		call, _ := connect.CallInfoForServerContext(ctx)
		return call.RequestHeader().Get("account")
	}))
	answer := func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if err := stream.Receive(&request{}); err != nil {
			return err
		}
		err := stream.Send(serving())
		if spec.Procedure == watch {
			<-ctx.Done()
		}
		return err
	}
	server.Register(
		connect.Method{Spec: connect.Spec{Procedure: check, StreamType: connect.StreamTypeUnary}, Handler: answer},
		connect.Method{Spec: connect.Spec{Procedure: watch, StreamType: connect.StreamTypeServer}, Handler: answer},
	)
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server)
	return serveHTTP(t, mux)
}

func serveConnectV1(t *testing.T, limiter *core.Limiter) string {
	type accountKey struct{}
	limit := connectv1.WithInterceptors(ForConnectV1{limiter, func(ctx context.Context) string { return ctx.Value(accountKey{}).(string) }})
	mux := http.NewServeMux()
	mux.Handle(check, connectv1.NewUnaryHandlerSimple(check, func(context.Context, *request) (*response, error) {
		return serving(), nil
	}, limit))
	mux.Handle(watch, connectv1.NewServerStreamHandlerSimple(watch, func(ctx context.Context, _ *request, stream *connectv1.ServerStream[response]) error {
		err := stream.Send(serving())
		<-ctx.Done()
		return err
	}, limit))
	return serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, r.Header.Get("account"))))
	}))
}

func serveHTTP(t *testing.T, handler http.Handler) string {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(func() { _ = server.Close() })
	return listen(t, server.Serve)
}

func listen(t *testing.T, serve func(net.Listener) error) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = serve(listener) }() // It ends with an error when the server is closed.
	return listener.Addr().String()
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) healthpb.HealthClient {
	conn, err := grpc.NewClient("passthrough:///"+addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return healthpb.NewHealthClient(conn)
}
