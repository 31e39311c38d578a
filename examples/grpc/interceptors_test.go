package grpclimit

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

// stopped returns a limiter whose clock stands still, so that its waits are exact.
func stopped(limit core.Limit) *core.Limiter {
	now := time.Now()
	store := core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return now }})
	return core.MustNew(core.Config{Name: "rpc", Store: store, Limits: []core.Limit{limit}})
}

func onEachServer(t *testing.T, limiter func() *core.Limiter, test func(*testing.T, healthpb.HealthClient)) {
	for name, serve := range servers() {
		t.Run(name, func(t *testing.T) { test(t, dial(t, serve(t, limiter()))) })
	}
}

func as(ctx context.Context, account string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "account", account)
}

func call(ctx context.Context, client healthpb.HealthClient) error {
	res, err := client.Check(ctx, &request{})
	if err == nil && res.Status != healthpb.HealthCheckResponse_SERVING {
		return errors.New("the handler's reply was lost")
	}
	return err
}

// stream leaves a stream open until ctx ends.
func stream(ctx context.Context, client healthpb.HealthClient) error {
	replies, err := client.Watch(ctx, &request{})
	if err == nil {
		_, err = replies.Recv()
	}
	return err
}

func assertRefused(t *testing.T, err error, wait time.Duration) {
	t.Helper()
	s := status.Convert(err)
	require.Equal(t, codes.ResourceExhausted, s.Code(), err)
	require.Len(t, s.Details(), 1)
	assert.Equal(t, wait, s.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration())
}

func TestAGRPCClientReadsTheRefusalAndItsDelay(t *testing.T) {
	onEachServer(t, func() *core.Limiter { return stopped(core.TokenBucket(2, time.Minute)) }, func(t *testing.T, client healthpb.HealthClient) {
		acme := as(t.Context(), "acme")
		require.NoError(t, call(acme, client))
		require.NoError(t, stream(acme, client))
		assertRefused(t, call(acme, client), 30*time.Second)
		assertRefused(t, stream(acme, client), 30*time.Second)
		assert.NoError(t, call(as(t.Context(), "bigco"), client))
	})
}

func TestAConnectClientReadsThemInEachProtocol(t *testing.T) {
	for _, serve := range []server{serveConnect, serveConnectV1} {
		for _, protocol := range [][]connecthttp.Option{nil, {connecthttp.WithProtoJSON()}, {connecthttp.WithGRPCWeb()}} {
			url := "http://" + serve(t, stopped(core.TokenBucket(1, time.Minute)))
			client, spec := connect.NewClient(connecthttp.NewTransport(http.DefaultClient, url, protocol...)), connect.Spec{Procedure: check(ownService)}
			require.NoError(t, client.CallUnary(t.Context(), spec, &request{}, &response{}))

			var refusal *connect.Error
			require.ErrorAs(t, client.CallUnary(t.Context(), spec, &request{}, &response{}), &refusal)
			assert.Equal(t, connect.CodeResourceExhausted, refusal.Code())
			require.Len(t, refusal.Details(), 1)
			detail, err := connectproto.UnmarshalErrorDetail(refusal.Details()[0])
			require.NoError(t, err)
			assert.Equal(t, time.Minute, detail.(*errdetails.RetryInfo).RetryDelay.AsDuration())
		}
	}
}

func TestHTTPMiddlewaresRefusalIsReadAsUnavailable(t *testing.T) {
	limiter := stopped(core.TokenBucket(1, time.Minute))
	require.NoError(t, limiter.Block(t.Context(), "127.0.0.1", time.Hour))
	client := dial(t, serveHTTP(t, nethttp.New(limiter)(http.NotFoundHandler())))
	err := call(t.Context(), client)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.ErrorContains(t, err, "429")
}

// withRetries tries a refused call once more, after a millisecond unless the server says otherwise.
func withRetries() grpc.DialOption {
	return grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1,
		"retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`)
}

func TestARetryPolicyWaitsAsLongAsItIsTold(t *testing.T) {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.TokenBucket(1, 200*time.Millisecond)}})
	client := dial(t, serveGRPC(t, limiter), withRetries())
	acme := as(t.Context(), "acme")
	patient, cancel := context.WithTimeout(acme, time.Minute)
	defer cancel()
	assert.NoError(t, errors.Join(call(acme, client), call(acme, client), stream(acme, client), call(patient, client)))
}

func TestARetryPolicyGivesUpAtOnceWhereWaitingIsPointless(t *testing.T) {
	for name, c := range map[string]struct{ wait, timeout time.Duration }{
		"a quota, and no deadline":       {wait: 30 * 24 * time.Hour},
		"a long wait within a deadline":  {wait: 6 * time.Second, timeout: time.Hour},
		"a short wait beyond a deadline": {wait: 5 * time.Second, timeout: 4900 * time.Millisecond},
	} {
		for server, serve := range servers() {
			t.Run(name+"/"+server, func(t *testing.T) {
				var tries atomic.Int64
				now := time.Now()
				limiter := core.MustNew(core.Config{
					Name: "rpc", Limits: []core.Limit{core.FixedWindow(1, c.wait)},
					Store:   core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return now }}),
					Observe: func(context.Context, core.Event) { tries.Add(1) },
				})
				client := dial(t, serve(t, limiter), withRetries())
				acme, hangUp := context.WithCancel(as(t.Context(), "acme"))
				defer hangUp()
				defer time.AfterFunc(20*time.Second, hangUp).Stop() // Unlike a deadline, this is not sent to the server.
				require.NoError(t, call(acme, client))
				if c.timeout > 0 {
					acme, hangUp = context.WithTimeout(acme, c.timeout)
					defer hangUp()
				}
				assertRefused(t, call(acme, client), c.wait)
				assertRefused(t, stream(acme, client), c.wait)
				assert.Equal(t, int64(3), tries.Load())
			})
		}
	}
}

func TestHealthChecksAreNeitherRefusedNorCounted(t *testing.T) {
	for name, serve := range servers() {
		t.Run(name, func(t *testing.T) {
			addr, acme := serve(t, stopped(core.TokenBucket(1, time.Minute))), as(t.Context(), "acme")
			own, probe := dial(t, addr, withRetries()), healthpb.NewHealthClient(connectTo(t, addr, withRetries()))
			require.NoError(t, errors.Join(call(acme, probe), stream(acme, probe), call(acme, own)))
			assertRefused(t, call(acme, own), time.Minute)
			assert.NoError(t, errors.Join(call(acme, probe), stream(acme, probe)))
			assert.NoError(t, call(t.Context(), probe), "a probe has no account")
		})
	}
}

func TestACallHoldsItsPermitUntilItEnds(t *testing.T) {
	inFlight := func() *core.Limiter { return core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(1)}}) }
	onEachServer(t, inFlight, func(t *testing.T, client healthpb.HealthClient) {
		acme := as(t.Context(), "acme")
		require.NoError(t, call(acme, client))
		open, hangUp := context.WithCancel(acme)
		require.NoError(t, stream(open, client))
		assertRefused(t, call(acme, client), time.Second)
		hangUp()
		assert.Eventually(t, func() bool { return call(acme, client) == nil }, 5*time.Second, time.Millisecond)
	})
}

func TestALeakyBucketsDelayIsWaitedOut(t *testing.T) {
	onEachServer(t, func() *core.Limiter { return stopped(core.LeakyBucket(10, time.Second)) }, func(t *testing.T, client healthpb.HealthClient) {
		acme := as(t.Context(), "acme")
		require.NoError(t, call(acme, client))
		began := time.Now()
		require.NoError(t, call(acme, client))
		assert.GreaterOrEqual(t, time.Since(began), 100*time.Millisecond)
	})
}

func TestACallThatIsCancelledDuringItsDelayEndsAtOnce(t *testing.T) {
	for name, serve := range servers() {
		t.Run(name, func(t *testing.T) {
			limiter := core.MustNew(core.Config{Limits: []core.Limit{core.InFlight(1), core.LeakyBucket(1, time.Hour).WithBurst(2)}})
			ahead, err := limiter.Reserve(t.Context(), "acme", 1) // The next call is delayed for an hour.
			require.NoError(t, err)
			ahead.Release()
			client := dial(t, serve(t, limiter))
			running := func(n int64) func() bool {
				return func() bool {
					usage, err := limiter.Usage(t.Context(), "acme")
					return err == nil && usage[0].Used == n
				}
			}
			acme, hangUp := context.WithCancel(as(t.Context(), "acme"))
			defer hangUp()
			go func() { _ = call(acme, client) }()
			require.Eventually(t, running(1), 5*time.Second, time.Millisecond)
			hangUp()
			assert.Eventually(t, running(0), 5*time.Second, time.Millisecond)
		})
	}
}

type brokenStore struct{ core.Store }

func (brokenStore) Take(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, errors.New("no route to an internal host")
}

func TestAnOutageIsUnavailableAndItsCauseStaysPrivate(t *testing.T) {
	onEachServer(t, func() *core.Limiter {
		return core.MustNew(core.Config{
			Name: "rpc", Limits: []core.Limit{core.TokenBucket(1, time.Minute)},
			Store: brokenStore{}, OnStoreError: core.FailClosed, Logger: slog.New(slog.DiscardHandler),
		})
	}, func(t *testing.T, client healthpb.HealthClient) {
		s := status.Convert(call(as(t.Context(), "acme"), client))
		assert.Equal(t, codes.Unavailable, s.Code())
		assert.Equal(t, "the call could not be admitted", s.Message())
	})
}
