package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func TestTrustedPicksTheClientAsClientIPDoes(t *testing.T) {
	for _, cfg := range []keyfuncs.IPConfig{{Trusted: []string{"private, loopback"}}, {Trusted: []string{"any"}, Hops: 2}} {
		for _, peer := range []string{"10.0.0.1", "203.0.113.9", "::1"} {
			for _, list := range []string{"", "198.51.100.7", "192.0.2.6, 198.51.100.7:80,10.0.0.2", "10.0.0.3, 10.0.0.2", "192.0.2.6, unknown", "junk, [2001:db8::1]"} {
				r := &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {list}}}
				want := []string{keyfuncs.MustClientIP(cfg)(nethttp.Request(r))}
				withPort, appended := net.JoinHostPort(peer, "4000"), strings.TrimPrefix(list+","+peer, ",")
				for _, log := range []string{
					fmt.Sprintf("%s %q", strings.TrimSpace(line(peer, 0, "/")), list),
					fmt.Sprintf(`{"msec":1431857103,"remote_addr":%q,"http_x_forwarded_for":%q}`, peer, list),
					fmt.Sprintf(`{"ts":1431857103,"request":{"remote_ip":%q,"client_ip":"192.0.2.99","headers":{"X-Forwarded-For":[%q]}}}`, peer, list),
					fmt.Sprintf(`{"ts":1431857103,"ClientAddr":%q,"ClientHost":%q}`, withPort, cmp.Or(list, peer)),
					fmt.Sprintf(`{"ts":1431857103,"downstream_remote_address":%q,"x_forwarded_for":%q}`, withPort, appended),
					fmt.Sprintf(`{"ts":1431857103,"downstream_remote_address":%q,"x-forwarded-for":%q}`, withPort, appended),
					fmt.Sprintf(`{"ts":1431857103,"remote_addr":%q,"X-Forwarded-For":%q}`, peer, list),
					istioLine(appended, withPort),
					istioLine(appended, "198.51.100.7:0"),
					istioLine(cmp.Or(list, "-"), withPort),
				} {
					assert.Equal(t, want, clientsOf(t, log, "--trusted", cfg.Trusted[0], "--hops", fmt.Sprint(cfg.Hops)), log)
				}
			}
		}
	}
}

func istioLine(list, downstream string) string {
	return fmt.Sprintf(`[2015-05-17T10:05:03.000Z] "GET / HTTP/1.1" 200 - via_upstream - "-" 0 5 5 4 %q "curl" "id" "example.com" "10.0.0.9:80" `+
		`outbound|80||api 10.0.0.8:5000 10.0.0.8:80 %s - default`, list, downstream)
}

func TestWithoutTrustedTheClientIsWhomTheProxyTookForIt(t *testing.T) {
	for _, log := range []string{
		`{"ts":1431857103,"ClientAddr":"10.0.0.1:4000","ClientHost":"192.0.2.66, 192.0.2.1"}`,
		`{"ts":1431857103,"ClientAddr":"10.0.0.1:4000","ClientHost":"192.0.2.1","request_X-Forwarded-For":"REDACTED"}`,
		`{"ts":1431857103,"ClientAddr":"192.0.2.1:4000"}`,
		`{"ts":1431857103,"downstream_remote_address":"192.0.2.1:0","x_forwarded_for":"192.0.2.1,10.0.0.1"}`,
		istioLine("192.0.2.1,10.0.0.1", "192.0.2.1:0"),
		istioLine("192.0.2.1", "something-else"),
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, log), log)
	}
}

func TestEnvoysChoiceStandsIfTheListEndsInNoAddress(t *testing.T) {
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, istioLine("unknown", "192.0.2.1:0"), "--trusted", "private"))
}

func TestTraefiksPeerIsNoForwardedList(t *testing.T) {
	const direct = `{"ts":1431857103,"ClientAddr":"10.0.0.1:4000","ClientHost":"10.0.0.1"}`
	assert.Contains(t, replayed(t, direct, "--trusted", "private").warnings(), "no line has X-Forwarded-For")
}

func TestTooFewHopsAreWarnedOf(t *testing.T) {
	r := replayed(t, "", "testdata/traefik-two-hops.jsonl", "--trusted", "203.0.113.0/24", "--hops", "1")
	assert.Equal(t, 3, r.Clients)
	assert.Contains(t, r.warnings(), "--hops counts every proxy")
}

func TestTheProxyThatIsNamedIsTheBusiest(t *testing.T) {
	var log string
	for _, peer := range []string{"198.51.100.1", "203.0.113.5", "203.0.113.5", "203.0.113.9"} {
		log += strings.TrimSpace(line(peer, 0, "/")) + ` "192.0.2.1"` + "\n"
	}
	assert.Contains(t, replayed(t, log).warnings(), "100.0% of requests are counted against clients, such as 203.0.113.5,")
}

func TestIstiosTCPConnectionsAreNotRequests(t *testing.T) {
	request := istioLine("-", "192.0.2.1:4000") + "\n"
	r := replayed(t, request+strings.Replace(request, "GET / HTTP/1.1", "- - -", 1))
	assert.Equal(t, []int{1, 0, 1}, []int{r.Requests, r.Skipped, r.Ignored})
}

func TestEnvoysOwnFormatNeedsAForwardedList(t *testing.T) {
	const log = `[2015-05-17T10:05:03.000Z] "GET / HTTP/1.1" 200 - 0 5 5 4 "-" "curl" "id" "example.com" "10.0.0.9:80"`
	status, _, stderr := execute(log)
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "%DOWNSTREAM_REMOTE_ADDRESS%")
}

func TestKeyFieldDoesNotHideTheRestOfTheRoute(t *testing.T) {
	const log = `{"msec":1431857103,"remote_addr":"10.0.0.1","http_x_forwarded_for":"192.0.2.1"}
{"msec":1431857103,"remote_addr":"198.51.100.9","http_x_forwarded_for":"192.0.2.66"}`
	for _, field := range []string{"remote_addr", "http_x_forwarded_for"} {
		assert.Equal(t, []string{"192.0.2.1", "198.51.100.9"}, clientsOf(t, log, "--key-field", field, "--trusted", "10.0.0.0/8"), field)
	}
}

func TestKeyFieldThatIsAForwardedList(t *testing.T) {
	flags := []string{"testdata/nginx-json-forwarded-list.jsonl", "--key-field", "http_x_forwarded_for"}
	assert.Contains(t, replayed(t, "", flags...).warnings(), "--trusted")
	assert.Equal(t, 3, replayed(t, "", append(flags, "--trusted", "203.0.113.0/24")...).Clients)
}

func TestClientsThatLookLikeProxies(t *testing.T) {
	for _, flags := range [][]string{
		{"testdata/nginx-main-two-proxies.log"}, {"testdata/nginx-json-forwarded-list.jsonl"},
		{"testdata/forwarded-list-first.log"}, {"testdata/forwarded-in-parentheses.log"},
		{"testdata/nginx-json-forwarded-list.jsonl", "--trusted", "203.0.113.1,203.0.113.2"}, // and not the hop before them
	} {
		assert.Contains(t, replayed(t, "", flags...).warnings(), "--trusted", flags)
	}

	var manyAgents, manyPrivate, noAgents string
	for i := range 200 {
		manyPrivate += line(fmt.Sprint("10.0.0.", i), 0, "/")
		noAgents += fmt.Sprintf(`[GIN] 2026/04/03 - 10:00:00 | 200 | 1ms | 203.0.113.%d | GET "/"`+"\n", i%2)
	}
	for i := range 40 {
		manyAgents += strings.Replace(line(fmt.Sprint("203.0.113.", i%2), 0, "/"), "curl", fmt.Sprint("browser ", i), 1)
	}
	for log, sign := range map[string]string{
		line("10.0.0.1", 0, "/") + line("fd00::1", 0, "/") + line("192.0.2.1", 0, "/"): "66.7% of requests come from private addresses",
		strings.Repeat(line("192.0.2.1", 0, "/"), 19) + line("192.0.2.2", 0, "/"):      "95.0% of requests come from one address",
		manyAgents: "20 user agents", manyPrivate: "from private addresses", noAgents: "from a few addresses",
	} {
		warnings := replayed(t, log).warnings()
		assert.Contains(t, warnings, sign)
		assert.Contains(t, warnings, "--trusted")
	}
	assert.NotContains(t, replayed(t, "", sample).warnings(), "--trusted")
	assert.Contains(t, replayed(t, noAgents, "--trusted", "203.0.113.0/24").warnings(), "in spite of --trusted")
	assert.NotContains(t, replayed(t, strings.Repeat(`{"ts":1431857103,"org":"acme"}`+"\n", 20), "--key-field", "org").warnings(), "--trusted")
}
