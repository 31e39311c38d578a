package recipes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func capped(store core.Store, n int64, next http.RoundTripper) limitedTransport {
	limiter := core.MustNew(core.Config{Name: "upstream", Store: store, Limits: []core.Limit{core.InFlight(n)}})
	return limitedTransport{limiter: limiter, key: "main", estimate: 1, next: next}
}

// flakyUpstream fails every tenth call.
type flakyUpstream struct {
	sync.Mutex
	calls, open, mostOpen int
}

func (u *flakyUpstream) RoundTrip(*http.Request) (*http.Response, error) {
	u.Lock()
	defer u.Unlock()
	if u.calls++; u.calls%10 == 0 {
		return nil, errors.New("connection refused")
	}
	u.open++
	u.mostOpen = max(u.mostOpen, u.open)
	return httptest.NewRecorder().Result(), nil
}

func TestCallsToAnUpstreamKeepToItsCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, upstream, start := newStore(), &flakyUpstream{}, time.Now()
		replicas := []*http.Client{{Transport: capped(store, 8, upstream)}, {Transport: capped(store, 8, upstream)}}
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				if res, err := replicas[i%2].Get("http://upstream.example/"); err == nil {
					defer res.Body.Close()
					time.Sleep(time.Second) // reading the body
					upstream.Lock()
					defer upstream.Unlock()
					upstream.open--
				}
			})
		}
		wg.Wait()
		assert.Equal(t, []int{100, 8}, []int{upstream.calls, upstream.mostOpen})
		assert.Less(t, time.Since(start), 13*time.Second, "90 calls of a second, 8 at a time")
	})
}

// echoAtTheEnd upgrades the connection, and sends back what it has read once its client has finished writing.
func echoAtTheEnd(w http.ResponseWriter, _ *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	text, _ := io.ReadAll(buffered)
	fmt.Fprintf(conn, "%s", text)
}

func TestAnUpgradeThroughTheTransportHoldsItsPermitUntilItIsClosed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(echoAtTheEnd))
	defer upstream.Close()
	transport := capped(newStore(), 1, upstream.Client().Transport)
	proxy, ended := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()}), make(chan struct{}, 1)
	proxy.Transport = transport
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy.ServeHTTP(w, r)
		ended <- struct{}{}
	}))
	defer gateway.Close()
	permits := func() int64 {
		usage, err := transport.limiter.Usage(t.Context(), transport.key)
		require.NoError(t, err)
		return usage[0].Used
	}

	conn, err := net.Dial("tcp", gateway.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	replies := bufio.NewReader(conn)
	res, err := http.ReadResponse(replies, nil)
	require.NoError(t, err)
	defer res.Body.Close()
	require.Equal(t, http.StatusSwitchingProtocols, res.StatusCode)
	assert.Positive(t, permits())

	fmt.Fprint(conn, "hello")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	echoed, err := io.ReadAll(replies)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(echoed))
	<-ended
	assert.Eventually(t, func() bool { return permits() == 0 }, 5*time.Second, time.Millisecond, "the proxy closes the body on another goroutine")
}

func TestAClientCanWriteToItsUpgrade(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(echoAtTheEnd))
	defer upstream.Close()
	client := &http.Client{Transport: capped(newStore(), 1, upstream.Client().Transport)}
	for range 2 { // The second needs the permit of the first.
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, upstream.URL, nil)
		require.NoError(t, err)
		r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		res, err := client.Do(r)
		require.NoError(t, err)
		require.Implements(t, (*io.Writer)(nil), res.Body)
		_, err = io.WriteString(res.Body.(io.Writer), "hello")
		require.NoError(t, errors.Join(err, res.Body.Close()))
	}
}

func TestOnlyTheBodyOfAnUpgradeCanBeWrittenTo(t *testing.T) {
	res, err := capped(newStore(), 1, answering(nothing)).RoundTrip(acme())
	require.NoError(t, err)
	defer res.Body.Close()
	assert.NotImplements(t, (*io.Writer)(nil), res.Body)
}
