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

// Each server has gRPC's health service, and a copy of that under another name to stand for the user's
// own, so that no code has to be generated. Check has one reply, and Watch streams until the client
// leaves. A call's key is its header "account".
const (
	healthService = "grpc.health.v1.Health"
	ownService    = "shop.v1.Shop"
)

func check(service string) string { return "/" + service + "/Check" }
func watch(service string) string { return "/" + service + "/Watch" }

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
	for _, service := range []string{healthService, ownService} {
		desc := healthpb.Health_ServiceDesc
		desc.ServiceName = service
		server.RegisterService(&desc, health.NewServer())
	}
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
		if spec.StreamType == connect.StreamTypeServer {
			<-ctx.Done()
		}
		return err
	}
	for _, service := range []string{healthService, ownService} {
		server.Register(
			connect.Method{Spec: connect.Spec{Procedure: check(service), StreamType: connect.StreamTypeUnary}, Handler: answer},
			connect.Method{Spec: connect.Spec{Procedure: watch(service), StreamType: connect.StreamTypeServer}, Handler: answer},
		)
	}
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server)
	return serveHTTP(t, mux)
}

func serveConnectV1(t *testing.T, limiter *core.Limiter) string {
	type accountKey struct{}
	limit := connectv1.WithInterceptors(ForConnectV1{limiter, func(ctx context.Context) string { return ctx.Value(accountKey{}).(string) }})
	mux := http.NewServeMux()
	answer := func(context.Context, *request) (*response, error) { return serving(), nil }
	stream := func(ctx context.Context, _ *request, stream *connectv1.ServerStream[response]) error {
		err := stream.Send(serving())
		<-ctx.Done()
		return err
	}
	for _, service := range []string{healthService, ownService} {
		mux.Handle(check(service), connectv1.NewUnaryHandlerSimple(check(service), answer, limit))
		mux.Handle(watch(service), connectv1.NewServerStreamHandlerSimple(watch(service), stream, limit))
	}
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

// dial returns a client of the user's own service.
func dial(t *testing.T, addr string, options ...grpc.DialOption) healthpb.HealthClient {
	return healthpb.NewHealthClient(renamed{connectTo(t, addr, options...)})
}

func connectTo(t *testing.T, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// renamed sends the calls of a health client to the user's own service.
type renamed struct{ *grpc.ClientConn }

func (c renamed) Invoke(ctx context.Context, _ string, req, res any, options ...grpc.CallOption) error {
	return c.ClientConn.Invoke(ctx, check(ownService), req, res, options...)
}

func (c renamed) NewStream(ctx context.Context, desc *grpc.StreamDesc, _ string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.ClientConn.NewStream(ctx, desc, watch(ownService), options...)
}
