package soak

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const (
	replicaCount = 5
	faultCount   = 50
	accountCount = 12_000 // so many that about half have no call in doubt, and must be exact

	// Every third account settles only upwards and is never refused. Redis can have more than
	// its true use only by counting something twice. Of the others, half have a quota that runs out.
	onlyUp, upAndDown, runsOut = 0, 1, 2
	smallQuota                 = 400
)

// bill is what one replica knows of each account.
type bill struct {
	mu sync.Mutex

	True, InDoubt          [accountCount]int64 // units
	Tickets, Degraded      int
	CallsInDoubt, Replicas int
	Dropped                int64
}

func (b *bill) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

// witness notes each call that Redis may or may not have carried out.
type witness struct {
	core.Store
	bill *bill
}

func (w witness) Take(ctx context.Context, step core.Step) (core.Result, error) {
	return w.call(ctx, step, w.Store.Take)
}

func (w witness) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	return w.call(ctx, step, w.Store.Adjust)
}

func (w witness) call(ctx context.Context, step core.Step, method func(context.Context, core.Step) (core.Result, error)) (core.Result, error) {
	result, err := method(ctx, step)
	if err != nil && !errors.Is(err, core.ErrUnavailable) {
		account, _ := strconv.Atoi(step.Key)
		w.bill.with(func() {
			w.bill.InDoubt[account] += max(step.Charges[0].Cost, -step.Charges[0].Cost)
			w.bill.CallsInDoubt++
		})
	}
	return result, err
}

// quotaOf does not renew during the soak.
func quotaOf(account int) core.Limit {
	n := int64(1e9)
	if account%3 == runsOut {
		n = smallQuota
	}
	return core.Monthly(n, nil).From(time.Now().Add(-48 * time.Hour).Truncate(24 * time.Hour))
}

// serveBills is one replica's process. It has default settings, and serves until its input ends.
func serveBills(t *testing.T, addr, billPath string) {
	var b bill
	var stats func() core.FallbackStats
	limiter := core.MustNew(core.Config{
		Name: "api", Limits: []core.Limit{quotaOf(0)}, Logger: slog.New(slog.DiscardHandler),
		Store: witness{redisstore.New(redis.NewClient(&redis.Options{Addr: addr}), redisstore.Config{}), &b},
		Observe: func(_ context.Context, e core.Event) {
			if read := e.NewFallback(); read != nil {
				stats = read
			}
		},
	})
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	var wg sync.WaitGroup
	for ; ctx.Err() == nil; time.Sleep(4 * time.Millisecond) {
		wg.Go(func() { b.serve(t, limiter, rand.IntN(accountCount)) })
	}
	wg.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, limiter.Flush(ctx))
	b.Replicas, b.Dropped = stats().Replicas, stats().Dropped
	text, err := json.Marshal(&b)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(billPath, text, 0o600))
}

// serve is one request, which lasts long enough to begin on one side of an outage and end on the other.
func (b *bill) serve(t *testing.T, limiter *core.Limiter, account int) {
	plan, err := limiter.Plan(quotaOf(account))
	require.NoError(t, err)
	cost := 1 + rand.Int64N(100)
	ticket, err := plan.Reserve(t.Context(), strconv.Itoa(account), cost)
	if err != nil || !ticket.Decision().Allowed {
		return
	}
	for range 1 + rand.IntN(2) {
		time.Sleep(rand.N(1500 * time.Millisecond))
		if account%3 == onlyUp {
			cost += rand.Int64N(50)
		} else {
			cost = rand.Int64N(150)
		}
		for ticket.Settle(t.Context(), cost) != nil { // A call was in doubt. Repeating it sends only the rest.
			time.Sleep(10 * time.Millisecond)
		}
	}
	b.with(func() {
		b.True[account] += cost
		if b.Tickets++; ticket.Decision().Degraded {
			b.Degraded++
		}
	})
}

// injectFault begins and ends one outage, for all replicas or for some.
func injectFault(t *testing.T, server *testredis.Server, proxies []*testredis.Proxy) {
	some := proxies
	if rand.IntN(3) == 0 {
		some = proxies[rand.IntN(len(proxies)):]
	}
	lasting := func(d time.Duration, begin func(*testredis.Proxy)) {
		for _, p := range some {
			begin(p)
		}
		time.Sleep(d)
		for _, p := range some {
			require.NoError(t, p.Mend())
		}
	}
	switch d := 50*time.Millisecond + rand.N(2*time.Second); rand.IntN(4) {
	case 0:
		lasting(d, (*testredis.Proxy).Cut)
	case 1:
		lasting(d, (*testredis.Proxy).LoseReplies)
	case 2:
		require.NoError(t, server.Freeze())
		time.Sleep(d)
		require.NoError(t, server.Thaw())
	default:
		for range 5 {
			lasting(d/10, (*testredis.Proxy).Cut)
			time.Sleep(rand.N(300 * time.Millisecond))
		}
	}
}

func TestOutagesCostNobody(t *testing.T) {
	if *length == 0 {
		t.Skip("run make soak")
	}
	if addr, ok := os.LookupEnv("SLUICE_REPLICA_OF"); ok {
		serveBills(t, addr, os.Getenv("SLUICE_BILL"))
		return
	}
	server := testredis.Start(t)
	proxies, bills := make([]*testredis.Proxy, replicaCount), make([]bill, replicaCount)
	serving, stop := context.WithCancel(t.Context())
	defer stop()
	var wg sync.WaitGroup
	for i := range proxies {
		proxies[i] = testredis.NewProxy(t, server)
		wg.Go(func() { runReplica(serving, t, proxies[i].Addr, &bills[i]) })
	}
	time.Sleep(4 * time.Second)
	for range faultCount {
		injectFault(t, server, proxies)
		time.Sleep(rand.N(2500 * time.Millisecond))
	}
	time.Sleep(27 * time.Second) // A replica whose renewal lost its reply counts twice, until that unit is forgotten as a dead replica's is.
	stop()
	wg.Wait()
	checkBills(t, server, bills)
}

func runReplica(serving context.Context, t *testing.T, addr string, b *bill) {
	path := t.TempDir() + "/bill.json"
	replica := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-soak=1s")
	input, end := io.Pipe()
	context.AfterFunc(serving, func() { _ = end.Close() })
	replica.Env, replica.Stdin = append(os.Environ(), "SLUICE_REPLICA_OF="+addr, "SLUICE_BILL="+path), input
	out, err := replica.CombinedOutput()
	assert.NoError(t, err, "%s", out)
	text, _ := os.ReadFile(path)
	assert.NoError(t, json.Unmarshal(text, b))
}

func checkBills(t *testing.T, server *testredis.Server, bills []bill) {
	var all bill
	for i := range bills {
		b := &bills[i]
		assert.Equal(t, replicaCount, b.Replicas)
		assert.Zero(t, b.Dropped)
		all.Tickets, all.Degraded, all.CallsInDoubt = all.Tickets+b.Tickets, all.Degraded+b.Degraded, all.CallsInDoubt+b.CallsInDoubt
		for account := range accountCount {
			all.True[account] += b.True[account]
			all.InDoubt[account] += b.InDoubt[account]
		}
	}
	store := redisstore.New(server.Client(t), redisstore.Config{Timeout: time.Minute})
	l := core.MustNew(core.Config{Name: "api", Limits: []core.Limit{quotaOf(0)}, Store: store})
	var used, counted, inDoubt, over, under, twice, exact, sure int64
	for account := range accountCount {
		usage, err := l.Usage(t.Context(), strconv.Itoa(account))
		require.NoError(t, err)
		excess, doubt := usage[0].Used-all.True[account], all.InDoubt[account]
		assert.LessOrEqual(t, max(excess, -excess), doubt, "account %d is off by %d", account, excess)
		used, counted, inDoubt, over, under = used+all.True[account], counted+usage[0].Used, inDoubt+doubt, over+max(excess, 0), under+max(-excess, 0)
		if account%3 == onlyUp {
			twice += max(excess, 0)
		}
		if doubt == 0 {
			sure++
		}
		if excess == 0 {
			exact++
		}
	}
	t.Logf("%d tickets, of which %d were admitted in an outage", all.Tickets, all.Degraded)
	t.Logf("true use %d, Redis's count %d: %d too many and %d too few, beside %d units in %d calls that were in doubt", used, counted, over, under, inDoubt, all.CallsInDoubt)
	t.Logf("counted twice: %d; %d of %d accounts are exact, and %d had no call in doubt", twice, exact, accountCount, sure)
	assert.Zero(t, twice)
	assert.Greater(t, all.Degraded, all.Tickets/5)
	assert.Greater(t, sure, int64(accountCount/10), "too few accounts had to be exact")
	assert.Positive(t, all.CallsInDoubt)
}
