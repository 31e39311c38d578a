package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The files in testdata are model-written, each in its format as its program or its
// documentation gives it.
func TestSamples(t *testing.T) {
	trusted := []string{"--trusted", "203.0.113.0/24"}
	for file, flags := range map[string][]string{
		"gin.log": nil, "chi.log": nil, "echo-requestlogger.log": nil, "echo-logger.jsonl": nil, "fiber.log": nil,
		"haproxy.log": nil, "envoy.log": nil, "alb.log": nil, "caddy-compose-prefix.log": nil, "short-host-name.log": nil,
		"apache-ssl-request.log":          {"--log-format", `[$time_local] $remote_addr $protocol $cipher "$request" $bytes`},
		"nginx-main-two-proxies.log":      trusted,
		"nginx-json-forwarded-list.jsonl": trusted,
		"forwarded-list-first.log":        trusted,
		"forwarded-in-parentheses.log":    append(trusted, "--log-format", `$remote_addr ($http_x_forwarded_for) $ident $user [$time_local] "$request"`),
	} {
		r := replayed(t, "", append(flags, "testdata/"+file, "-l", "fixed 2/m", "--path", "/api/items")...)
		assert.Equal(t, []int{6, 3, 0, 1}, []int{r.Requests, r.Clients, r.Skipped, r.Limits[0].Refused}, file)
		assert.NotContains(t, r.warnings(), "--trusted", file)
	}
	for _, file := range []string{"cloudfront.log", "iis.log"} {
		r := replayed(t, "", "testdata/"+file, "-l", "1/h", "--path", "/api/items")
		assert.Equal(t, []int{4, 3, 0, 0}, []int{r.Requests, r.Clients, r.Skipped, len(r.Warnings)}, file)
	}
}

func TestSamplesOfThreeRequests(t *testing.T) {
	for file, flags := range map[string][]string{
		"journal-gin.log": nil, "journal-combined.log": nil, "istio.log": nil, "elb-classic.log": nil,
		"host-first.log": nil, "s3.log": nil, "envoy-gateway.jsonl": {"--trusted", "203.0.113.0/24"},
		"traefik-two-hops.jsonl": {"--trusted", "203.0.113.0/24", "--hops", "2"},
	} {
		r := replayed(t, "", append(flags, "testdata/"+file, "-l", "fixed 1/m", "--path", "/api/items")...)
		require.Equal(t, []int{3, 2, 0, 0, 1}, []int{r.Requests, r.Clients, r.Skipped, r.Ignored, r.Limits[0].Refused}, file)
		assert.Equal(t, "192.0.2.10", r.Limits[0].HardestHit[0].Client, file)
		assert.NotContains(t, r.warnings(), "--log-format", file)
		assert.NotContains(t, r.warnings(), "--trusted", file)
	}
}

// hit is a request, to be written in any format.
type hit struct {
	client, path, agent string
	time                time.Time
}

// writers has each format, as a template for fmt. Its arguments are the client, the client
// with a port, the time in the given layout, the path and the user agent.
func writers() map[string]struct{ head, line, layout string } {
	return map[string]struct{ head, line, layout string }{
		"Combined":           {"", `%[1]s - - [%[3]s] "GET %[4]s HTTP/1.1" 200 5 "-" %[5]q`, "02/Jan/2006:15:04:05 -0700"},
		"Gin":                {"[GIN-debug] GET    /api --> main.api (3 handlers)\n", "[GIN] %[3]s |\x1b[97;42m 200 \x1b[0m|\x1b[90;47m  1.2ms \x1b[0m| %15[1]s |\x1b[97;44m GET     \x1b[0m %[4]q", "2006/01/02 - 15:04:05"},
		"Echo":               {"", `%[3]s ERROR REQUEST_ERROR method=GET uri=%[4]q status=404 latency=1ms host=a bytes_in="" bytes_out=0 user_agent=%[5]q remote_ip=%[1]s request_id=x error="no"`, "2006/01/02 15:04:05"},
		"Echo, text handler": {"", `time=%[3]s level=INFO msg=REQUEST method=GET uri=%[4]q status=200 latency=1ms user_agent=%[5]q remote_ip=%[1]s`, time.RFC3339},
		"Echo, JSON":         {"", `{"time":%[3]q,"level":"INFO","msg":"REQUEST","uri":%[4]q,"user_agent":%[5]q,"remote_ip":%[1]q}`, time.RFC3339Nano},
		"Fiber":              {"", `%[3]s | 200 |     2.381µs | %15[1]s | GET     | %[4]s `, time.TimeOnly},
		"chi":                {"", `%[3]s [web/AbC-000001] "GET http://example.com%[4]s HTTP/1.1" from %[2]s - 200 2B in 16.2µs`, "2006/01/02 15:04:05"},
		"HAProxy":            {"", `<134>Apr  3 10:00:00 edge docker: haproxy[77]: %[1]s:443 [%[3]s] www~ app/one 0/0/1/4/5 200 512 - - ---- 1/1/0/0/0 0/0 {a|b} "GET %[4]s HTTP/1.1"`, "02/Jan/2006:15:04:05.000"},
		"HAProxy, no pid":    {"Apr  3 10:00:00 edge haproxy: 192.0.2.9:443 [03/Apr/2026:10:00:00.000] www/1: SSL handshake failure\n", `Apr  3 10:00:00 edge haproxy: %[1]s:443 [%[3]s] www app/one 0/0/1/4/5 200 512 - - ---- 1/1/0/0/0 0/0 "GET %[4]s HTTP/1.1"`, "02/Jan/2006:15:04:05.000"},
		"HAProxy, short":     {"", `<6>%[1]s:443 [%[3]s] www app/one 0/0/1/4/5 200 512 - - ---- 1/1/0/0/0 0/0 "GET %[4]s HTTP/1.1"`, "02/Jan/2006:15:04:05.000"},
		"HAProxy, raw":       {"", `%[1]s:443 [%[3]s] www app/one 0/0/1/4/5 200 512 - - ---- 1/1/0/0/0 0/0 "GET https://example.com%[4]s HTTP/2.0"`, "02/Jan/2006:15:04:05.000"},
		"Envoy":              {"", `[%[3]s] "GET %[4]s HTTP/1.1" 200 - 0 512 5 - %[1]q %[5]q "id" "example.com" "10.0.0.9:80"`, "2006-01-02T15:04:05.000Z"},
		"ALB":                {"", `h2 %[3]s app/demo/0123 %[1]s:443 - -1 -1 -1 503 - 120 512 "GET https://example.com:443%[4]s HTTP/2.0" %[5]q - - arn "Root=1"`, "2006-01-02T15:04:05.000000Z"},
		"ELB":                {"", `%[3]s demo %[1]s:443 10.0.0.9:80 0.00005 0.004 0.00003 200 200 0 512 "GET http://example.com:80%[4]s HTTP/1.1" %[5]q - -`, "2006-01-02T15:04:05.000000Z"},
		"S3":                 {"", `0a1b2c media [%[3]s] %[1]s - 9F0E REST.GET.OBJECT a "GET %[4]s HTTP/1.1" 200 - 5 5 9 8 "-" %[5]q - aWQ= SigV4`, "02/Jan/2006:15:04:05 -0700"},
		"host first":         {"", `shop.example %[1]s - [%[3]s] "GET %[4]s HTTP/1.1" 200 5 "-" %[5]q`, "02/Jan/2006:15:04:05 -0700"},
		"Envoy Gateway":      {"", `{"downstream_remote_address":%[2]q,"start_time":%[3]q,"user-agent":%[5]q,"x-envoy-origin-path":%[4]q,"x-forwarded-for":%[1]q}`, time.RFC3339Nano},
		"Istio":              {"", `[%[3]s] "GET %[4]s HTTP/1.1" 503 UF upstream_reset - "TLS error: no certificate" 0 91 5 - "-" %[5]q "id" "example.com" "10.0.0.9:80" inbound|80|| - 10.0.0.9:80 %[2]s - default`, "2006-01-02T15:04:05.000Z"},
		"Traefik":            {"", `{"ClientAddr":%[2]q,"ClientHost":%[1]q,"RequestPath":%[4]q,"StartUTC":%[3]q,"request_User-Agent":%[5]q}`, time.RFC3339Nano},
		"W3C":                {"#Software: IIS\n#Fields: c-ip\n#Fields: date time cs-uri-stem c-ip sc-status\n", `%[3]s %[4]s %[1]s 200`, time.DateTime},
		"Google Cloud":       {"", `{"httpRequest":{"remoteIp":%[2]q,"requestUrl":"https://example.com%[4]s","userAgent":%[5]q},"receiveTimestamp":"2030-01-01T00:00:00Z","timestamp":%[3]q}`, time.RFC3339Nano},
		"Caddy's console": {"2026/04/03 10:00:00.000\tINFO\tserving initial configuration\n", "%[3]s\t\x1b[34mINFO\x1b[0m\thttp.log.access.log0\thandled request\t" +
			`{"request": {"remote_ip": %[1]q, "uri": %[4]q, "headers": {"User-Agent": [%[5]q]}}, "status": 200}`, "2006/01/02 15:04:05.000"},
	}
}

// wrappers wrap a line that was written at the given time.
func wrappers() map[string]func(line, at string) string {
	all := map[string]func(line, at string) string{
		"bare":                     func(line, _ string) string { return line + "\n" },
		"Compose":                  func(line, _ string) string { return "\x1b[36mapi-1  | \x1b[0m" + line + "\n" },
		"Compose, with timestamps": func(line, at string) string { return "shop_api_1 | " + at + " " + line + "\n" },
		"Docker": func(line, at string) string {
			text, _ := json.Marshal(line + "\n")
			return fmt.Sprintf(`{"log":%s,"stream":"stdout","time":%q}`+"\n", text, at)
		},
		"CRI": func(line, at string) string {
			return at + " stdout P " + line[:9] + "\n" + at + " stderr F starting\n" + at + " stdout F " + line[9:] + "\n"
		},
	}
	for name, prefix := range prefixes() {
		all[name] = func(line, at string) string {
			t, _ := time.Parse(time.RFC3339, at)
			return prefixAt(prefix, t) + line + "\n"
		}
	}
	return all
}

// inEveryFormat writes the hits in each format and wrapping, and passes each log to check.
func inEveryFormat(hits []hit, wrappings []string, check func(name, log string)) {
	wrap := wrappers()
	for name, w := range writers() {
		for _, wrapping := range wrappings {
			var log strings.Builder
			write := func(text string, at time.Time) {
				for line := range strings.Lines(text) {
					log.WriteString(wrap[wrapping](strings.TrimSuffix(line, "\n"), at.Format(time.RFC3339Nano)))
				}
			}
			write(w.head, hits[0].time)
			for _, h := range hits {
				write(fmt.Sprintf(w.line, h.client, net.JoinHostPort(h.client, "443"), h.time.Format(w.layout), h.path, h.agent), h.time)
			}
			check(name+", "+wrapping, log.String())
		}
	}
}

func TestEveryFormatInEveryWrapping(t *testing.T) {
	start := time.Date(2026, time.April, 3, 23, 59, 58, 0, time.UTC)
	var hits []hit
	for i, client := range []string{"192.0.2.1", "2001:db8::5:6:7:8", "192.0.2.1", "2001:db8::1", "192.0.2.1"} {
		hits = append(hits, hit{client, "/a?b=|c", `odd "agent" remote_ip=203.0.113.9`, start.Add(time.Duration(i) * time.Second)})
	}
	inEveryFormat(hits, []string{"bare", "Compose", "Compose, with timestamps", "Docker", "CRI"}, func(name, log string) {
		r := replayed(t, log, "-l", "fixed 2/m")
		require.Equal(t, []int{5, 2, 0, 1}, []int{r.Requests, r.Clients, r.Skipped, r.Limits[0].Refused}, name)
		assert.Equal(t, 4*time.Second, r.To.Sub(r.From), name)
		undated := name == "Fiber, bare" || name == "Fiber, Compose"
		assert.Equal(t, undated, strings.Contains(r.warnings(), "no date"), name)
		assert.Equal(t, !undated, r.From.Equal(start), name)

		c := r.Limits[0].HardestHit[0]
		assert.Equal(t, "192.0.2.1 [{/a 3}]", fmt.Sprint(c.Client, " ", c.Paths), name)
		assert.Equal(t, strings.Contains(log, "odd"), strings.HasSuffix(c.UserAgent, "203.0.113.9"), name)
	})
}

func TestFormatsCanBeMixedInAnyOrder(t *testing.T) {
	var logs []string
	inEveryFormat([]hit{{"192.0.2.1", "/a", "b", time.Unix(1431857103, 0).UTC()}}, []string{"bare"}, func(_, log string) { logs = append(logs, log) })
	for _, first := range logs {
		for _, second := range logs {
			r := replayed(t, first+second, "-l", "1/h")
			assert.Equal(t, []int{2, 1}, []int{r.Requests, r.Clients}, first+second)
		}
	}
}

// The counts come from a separate program, in exact fractions, with IPv6 clients grouped by /64.
func TestTheSampleLogInEveryFormat(t *testing.T) {
	raw, err := os.ReadFile(sample)
	require.NoError(t, err)
	check := func(name, log string) {
		r := replayed(t, log, "--limit", "fixed 3/10s", "-l", "sliding 3/10s", "--limit=token 3/10s")
		got := []int{r.Requests, r.Clients, r.Skipped}
		for _, l := range r.Limits {
			got = append(got, l.Refused, l.ClientsRefused)
		}
		assert.Equal(t, []int{1571, 243, 0, 501, 63, 516, 67, 418, 24}, got, name)
	}
	check("as it is", string(raw))
	var hits []hit
	for _, m := range regexp.MustCompile(`(?m)^(\S+) - - \[(.*?)\] "\w+ (\S+)`).FindAllStringSubmatch(string(raw), -1) {
		at, err := time.Parse("02/Jan/2006:15:04:05 -0700", m[2])
		require.NoError(t, err)
		hits = append(hits, hit{m[1], m[3], "a browser", at.UTC()})
	}
	slices.Reverse(hits) // Servers log out of order.
	inEveryFormat(hits, []string{"bare"}, check)
}

// oddLines are lines that all say the same.
func oddLines() []string {
	const rest = ` [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 5`
	return []string{
		`198.51.100.7 - -` + rest,
		`198.51.100.7 - Ada [x] Lovelace` + rest + ` "-" "curl [en]" 0.003`,
		`198.51.100.7 ident Ada Lovelace` + rest,
		`example.com:443 198.51.100.7 - -` + rest,
		`2015-05-17T10:05:03Z web1.example.com nginx: 198.51.100.7 - -` + rest,
		`[::ffff:198.51.100.7] - -` + rest,
		"198.51.100.7:4000\t-\t- [17/May/2015:12:05:03 +0200] \"GET / HT",
		`{"ts":1431857103.0,"request":{"remote_ip":"10.0.0.1","client_ip":"198.51.100.7"}}`,
		`{"ts":"2015-05-17T10:05:03Z","request":{"remote_ip":"198.51.100.7"}}`,
		`{"ClientHost":"198.51.100.7","StartUTC":"2015-05-17T10:05:03.000000001Z"}`,
		`{"ClientIP":"198.51.100.7","EdgeStartTimestamp":1431857103000000000}`,
		`{"ClientIP":"198.51.100.7","EdgeStartTimestamp":1431857103000}`,
		`{"remote_addr":"198.51.100.7","time_iso8601":"2015-05-17T12:05:03+02:00"}`,
		"{\"agent\":\"\\x22\xff\x01\",\"remote_addr\":\"198.51.100.7\",\"time_local\":\"17/May/2015:10:05:03 +0000\"}",
		`{"remote_addr":"198.51.100.7","msec":"1431857103.000","agent":"cut sho`,
	}
}

func TestOddLines(t *testing.T) {
	for _, text := range oddLines() {
		r := replayed(t, text+"\n"+text, "-l", "1/h")
		assert.Equal(t, "198.51.100.7 2015-05-17T10:05:03Z", r.Limits[0].HardestHit[0].Client+" "+r.From.Format(time.RFC3339Nano), text)
	}
}

// clientsOf returns the clients of a log, which is read twice so that each is refused.
func clientsOf(t *testing.T, log string, flags ...string) (clients []string) {
	t.Helper()
	for _, c := range replayed(t, log+"\n"+log, append(flags, "-l", "1/h")...).Limits[0].HardestHit {
		clients = append(clients, c.Client)
	}
	return clients
}

func TestLogFormat(t *testing.T) {
	for format, text := range map[string]string{
		`$msec|$remote_addr|$request_uri`:                                                 `1431857103.5|192.0.2.1|/a`,
		`$host | ${remote_addr}:$remote_port | $time_iso8601 $request_uri`:                `web | 192.0.2.1:80 | 2015-05-17T10:05:03+00:00   /a?b and more`,
		`$time_local\t$request\t$remote_addr`:                                             "17/May/2015:10:05:03 +0000\tGET /a HTTP/1.1\t192.0.2.1",
		`$upstream_addr $uri$is_args$args $remote_addr $msec $request_uri`:                `10.0.0.1:80, 10.0.0.2:80 /b?c 192.0.2.1 1431857103 /a`,
		`$http_x_forwarded_for $msec "$http_user_agent" $request_uri`:                     `203.0.113.9, 192.0.2.1 1431857103 "a \" b" /a`,
		"log_format main '$remote_addr - $remote_user [$time_local] '\n  '\"$request\"';": `192.0.2.1 - Ada Lovelace [17/May/2015:10:05:03 +0000] "GET /a HTTP/1.1"`,
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, text, "--log-format", format, "--path", "/a"), format)
	}
	assert.Equal(t, []string{"acme"}, clientsOf(t, "2015-05-17T10:05:03Z org=acme", "--log-format", "$at org=$org", "--key-field", "$org", "--time-field", "at"))
	assert.Equal(t, []string{"Bearer abc"}, clientsOf(t, "1431857103 Bearer abc", "--log-format", "$msec $auth", "--key-field", "auth"))
}

func TestATimeWithoutADateMayStepBackALittle(t *testing.T) {
	for next, span := range map[string]time.Duration{"09:59:58": 2 * time.Second, "08:00:00": 22 * time.Hour} {
		const rest = " | 200 | 1ms | 192.0.2.1 | GET | /\n"
		r := replayed(t, "10:00:00"+rest+next+rest)
		assert.Equal(t, span, r.To.Sub(r.From))
	}
}

func TestOwnFields(t *testing.T) {
	log := `{"@at":"2015-05-17 10:05:03.25","user":{"id":42}}` + "\n" + `{"@at":1431857104,"user.id":"42"}`
	r := replayed(t, log, "--key-field", "user.id", "--time-field", "@at")
	assert.Equal(t, []int{2, 1}, []int{r.Requests, r.Clients})
	assert.Equal(t, 750*time.Millisecond, r.To.Sub(r.From))
}

func TestCaddysErrorsAreNotRequests(t *testing.T) {
	const rest = `","ts":1431857103.5,"request":{"client_ip":"192.0.2.1","headers":{"Key":["a"]}}}` + "\n"
	log := `{"logger":"http.log.error` + rest + `{"logger":"http.log.access.log0` + rest
	assert.Equal(t, 1, replayed(t, log).Requests)
	assert.Equal(t, []string{"a"}, clientsOf(t, log, "--key-field", "request.headers.Key"))
}

func TestClientsAreGroupedAsMiddlewareGroupsThem(t *testing.T) {
	var log string
	for _, client := range []string{"2001:db8::1", "2001:DB8::B", "64:ff9b::192.0.2.2", "192.0.2.2", "Host.Example.com", "unix:"} {
		log += line(client, 0, "/")
	}
	assert.ElementsMatch(t, []string{"2001:db8::/64", "192.0.2.2", "host.example.com", "unix"}, clientsOf(t, log))
}

func FuzzLog(f *testing.F) {
	for _, seed := range oddLines() {
		f.Add(seed, "")
	}
	inEveryFormat([]hit{{"192.0.2.1", "/a", "b", time.Unix(1431857103, 0).UTC()}}, []string{"bare", "Docker", "CRI", "short", "RFC 5424 with data"}, func(_, log string) { f.Add(log, "") })
	f.Add(`1431857103|192.0.2.1 "a"`, `$msec|$remote_addr "$http_user_agent"`)
	f.Fuzz(func(t *testing.T, log, format string) {
		flags := []string{"-l", "1/h", "--trusted", "private", "--exclude", "*.css"}
		if format != "" {
			flags = append(flags, "--log-format", format)
		}
		status, stdout, stderr := execute(log+"\n"+log, flags...)
		require.Equal(t, status == 0, stdout != "")
		require.False(t, strings.ContainsAny(stdout+stderr, "\x1b\r\x00"), "log text must stay text")
	})
}
