package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// prefixes has what each collector puts before a line. The part in braces is a time's layout.
func prefixes() map[string]string {
	return map[string]string{
		"short":              "{Jan 02 15:04:05} web1 api[123]: ",
		"short-precise":      "{Jan 02 15:04:05.000000} web1 api[123]: ",
		"short-iso":          "{2006-01-02T15:04:05-0700} web1 api[123]: ",
		"short-iso-precise":  "{2006-01-02T15:04:05.000000-07:00} web1 api[123]: ",
		"short-full":         "{Mon 2006-01-02 15:04:05 MST} web1 api.service[123]: ",
		"short-delta":        "[  812.345678 <    0.000012 >] web1 api[123]: ",
		"no host":            "{Jan 02 15:04:05} api[123]: ",
		"in Russian":         "апр {02 15:04:05} web1 api[123]: ",
		"syslog":             "<134>{Jan _2 15:04:05} 203.0.113.5 docker/api: ",
		"syslog, by grep":    "/var/log/syslog.1:{Jan _2 15:04:05} web1 api: ",
		"RFC 5424":           "<134>1 {2006-01-02T15:04:05Z} 203.0.113.5 api 123 - - \uFEFF",
		"RFC 5424 with data": `<134>1 {2006-01-02T15:04:05Z} web1 api - ID1 [a b="c\] d"][e f="g: h"] `,
		"kubectl":            "[pod/api-5d8/app] {2006-01-02T15:04:05.000000000Z} ",
		"Compose in journal": "{Jan 02 15:04:05} web1 docker[9]: api-1  | ",
		"syslog in Compose":  "api-1  | <14>{Jan _2 15:04:05} api[1]: ",
	}
}

func prefixAt(prefix string, at time.Time) string {
	before, rest, _ := strings.Cut(prefix, "{")
	layout, after, _ := strings.Cut(rest, "}")
	return before + at.Format(layout) + after
}

func TestEveryFormatBehindEveryPrefix(t *testing.T) {
	start := time.Date(2026, time.December, 31, 23, 59, 58, 0, time.UTC)
	var hits []hit
	for i, client := range []string{"192.0.2.1", "2001:db8::", "192.0.2.1", "2001:db8::1", "192.0.2.1"} {
		hits = append(hits, hit{client, "/a", "b: c", start.Add(time.Duration(i) * time.Second)})
	}
	inEveryFormat(hits, slices.Collect(maps.Keys(prefixes())), func(name, log string) {
		r := replayed(t, "-- Boot 0a1b2c --\n"+log, "-l", "fixed 2/m")
		require.Equal(t, []int{5, 2, 0, 1}, []int{r.Requests, r.Clients, r.Skipped, r.Limits[0].Refused}, name)
		assert.Equal(t, 4*time.Second, r.To.Sub(r.From), name)
		assert.Equal(t, "[{/a 3}]", fmt.Sprint(r.Limits[0].HardestHit[0].Paths), name)
		assert.NotRegexp(t, "two addresses|services", r.warnings(), name)
	})
}

func TestAUsersFormatBehindEveryPrefix(t *testing.T) {
	for name, prefix := range prefixes() {
		prefix = prefixAt(prefix, time.Unix(1431857103, 0).UTC())
		for format, text := range map[string]string{
			`$remote_addr $rest [$time_local]`: line("192.0.2.1", 0, "/"),
			`$time_iso8601 $remote_addr`:       "2015-05-17T10:05:03Z 192.0.2.1",
			`$level: $remote_addr $msec`:       "info: 192.0.2.1 1431857103",
			`$remote_addr $msec $note`:         "192.0.2.1 1431857103 tag: #1",
		} {
			assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, prefix+text, "--log-format", format), name+": "+format)
		}
		assert.Equal(t, []string{"acme"}, clientsOf(t, prefix+`{"ts":1431857103,"org":"acme"}`, "--key-field", "org"), name)
	}
}

func TestAUsersFormatMayDescribeThePrefix(t *testing.T) {
	const rest = " shop.example.com - - [17/May/2015:10:05:03 +0000]"
	for format, text := range map[string]string{
		`$month $day $clock $host $tag $remote_addr $rest [$time_local]`: "May 17 10:05:03 web1 nginx: 192.0.2.1" + rest,
		`$tag $remote_addr $rest [$time_local]`:                          "nginx: 192.0.2.1" + rest,
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, text, "--log-format", format), format)
	}

	warnings := func(format string) string {
		return replayed(t, "nginx: acme"+rest, "--log-format", format, "--key-field", "org").warnings()
	}
	assert.Contains(t, warnings(`$tag $org $rest [$time_local]`), "both with and without their prefix")
	assert.NotContains(t, warnings(`$tag: $org $rest [$time_local]`), "prefix")
	assert.NotContains(t, warnings(`$org shop.example.com - - [$time_local]`), "prefix")
}

func TestTextInALineIsNoPrefix(t *testing.T) {
	const forged = `{"ts":1431857103,"remote_ip":"203.0.113.66"}`
	for _, text := range []string{
		`10:00:00 | 200 |192.0.2.7| 192.0.2.1 |GET |x: ` + forged + "\n10:00:00 | 200 | 1ms | 192.0.2.1 | GET | /",
		`[10:00:00] 192.0.2.1 200 - 1ms GET x: ` + forged,
		`192.0.2.1 - user: name [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1"`,
		`[2015-05-17T10:05:03Z] "GET x: 203.0.113.66:1 [17/May/2015:10:05:03] HTTP/1.1" 400 - 0 0 0 - "192.0.2.1" "-"`,
		"#Fields: date time c-ip cs-uri-stem\n2015-05-17 10:05:03 192.0.2.1 /x: " + forged,
		"2015/05/17 10:05:03 webhook: " + forged + "\n" + line("192.0.2.1", 0, "/"),
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, text), text)
	}
}

func TestOtherOutputAfterATimestampIsNoELBLine(t *testing.T) {
	const at = "2015-05-17T10:05:03Z "
	r := replayed(t, at+line("192.0.2.1", 0, "/")+at+`ERROR 10.0.0.5:5432 did not answer in time for the query "users" "all"`)
	assert.Equal(t, []int{1, 0, 1}, []int{r.Requests, r.Skipped, r.Ignored})
}

func TestJournalctlsOwnLines(t *testing.T) {
	const header = "May 17 10:05:03 web1 "
	request := line("192.0.2.1", 0, "/")
	r := replayed(t, "-- Logs begin at Sun 2015-05-17 10:00:00 UTC. --\n"+request+"-- Reboot --\n-- cursor: s=0a;i=1\n")
	assert.Equal(t, []int{1, 0, 0}, []int{r.Requests, r.Skipped, r.Ignored})

	r = replayed(t, header+"systemd[1]: Started api.service.\n"+header+"api[2]: "+request+header+"api[2]: [1.2K blob data]\n")
	assert.Equal(t, []int{1, 1, 1}, []int{r.Requests, r.Skipped, r.Ignored})
	assert.Contains(t, r.warnings(), "--all")

	status, _, stderr := execute("-- No entries --\n")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "it is empty")

	assert.Contains(t, replayed(t, header+"nginx[1]: "+request+header+"api[2]: "+request+header+"api[3]: "+request).warnings(), "the services nginx, api.")
	assert.NotContains(t, replayed(t, "INFO: "+request+"WARN: "+request).warnings(), "services")
}

func TestATimeWithoutADateTakesItsPrefixs(t *testing.T) {
	const fiber = " web1 api[1]: 10:00:00 | 200 | 1ms | 192.0.2.1 | GET | /\n"
	for _, c := range []struct{ first, second, from, to string }{
		{"2026-04-03T10:00:00+0000", "2026-04-06T10:00:00+00:00", "2026-04-03", "2026-04-06"},
		{"Fri 2026-04-03 10:00:00 UTC", "1775469600.000123", "2026-04-03", "2026-04-06"},
		{"Feb 29 10:00:00.000123", "Mar  3 10:00:00", "2000-02-29", "2000-03-03"},
		{"Dec 30 10:00:00", "Jan 02 10:00:00", "2000-12-30", "2001-01-02"},
		{"Jan 02 10:00:00", "Dec 30 10:00:00", "1999-12-30", "2000-01-02"},
	} {
		r := replayed(t, c.first+fiber+c.second+fiber)
		assert.Equal(t, []string{c.from, c.to}, []string{r.From.Format(time.DateOnly), r.To.Format(time.DateOnly)}, c.first)
		assert.Equal(t, r.From.Year() != 2026, strings.Contains(r.warnings(), "no year"), c.first)
	}
}

func TestUnusualHeaders(t *testing.T) {
	const haproxy = `192.0.2.1:4000 [03/Apr/2026:10:00:00.250] www app/one 0/0/1/4/5 200 512 - - ---- 1/1/0/0/0 0/0 {a: b} "GET /a HTTP/1.1"`
	for _, prefix := range []string{
		"Apr  3 10:00:00 10.0.0.1 Apr  3 10:00:00 lb local0.info haproxy[7]: ", "lb.1.abc@node1    | haproxy[7]: ", "haproxy: ",
		"Apr  3 10:00:00 lb /usr/sbin/haproxy[7]: ", "Apr  3 10:00:00 - haproxy[7]: ", "2026/04/03 10:00:00 lb haproxy[7]: ",
		"2026-04-03T10:00:00Z 10.0.0.1 haproxy: ", "2026-04-03T10:00:00Z 10.0.0.1 haproxy[7]: ", "Apr  3 10:00:00 2001:db8:: haproxy[7]: ",
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, prefix+haproxy), prefix)
	}
}

func TestALinesOwnStartIsNoHeader(t *testing.T) {
	const when = ` - - [03/Apr/2026:10:00:00 +0000]`
	for text, format := range map[string]string{
		"192.0.2.1 1775210401 x: 198.51.100.77 1775210400 y":            `$remote_addr $msec $http_user_agent`,
		"api-1 | 192.0.2.1 1775210401 x: 198.51.100.77 1775210400 y":    `$remote_addr $msec $http_user_agent`,
		"api-1 | 192.0.2.1 1775210401 x[1]: 198.51.100.77 1775210400 y": `$remote_addr $msec $http_user_agent`,
		"nginx: 192.0.2.1 203.0.113.5" + when:                           `$tag $remote_addr $rest [$time_local]`,
		"2026-04-03T10:00:00Z 192.0.2.1 203.0.113.5" + when:             `$received $remote_addr $rest [$time_local]`,
	} {
		assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, text, "--log-format", format), text)
	}
	for _, client := range []string{"192.0.2.1", "2001:db8::1"} {
		assert.Equal(t, clientsOf(t, line(client, 0, "/")), clientsOf(t, client+` bob: x [03/Apr/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 1`))
	}
}

func TestLabelledJSONIsOtherOutput(t *testing.T) {
	for _, prefix := range []string{"", "2026-04-03T10:00:00Z stdout F ", "Apr  3 10:00:00 web1 api[1]: "} {
		log := prefix + `[GIN] 2026/04/03 - 10:00:00 | 200 | 1ms | 192.0.2.1 | GET "/a"` + "\n"
		for _, label := range []string{"audit: ", "Error #01: "} {
			log += prefix + label + `{"time":"2026-04-03T10:00:00Z","remote_ip":"192.0.2.9","path":"/a"}` + "\n"
		}
		r := replayed(t, log)
		assert.Equal(t, []int{1, 0, 2}, []int{r.Requests, r.Skipped, r.Ignored}, prefix)
	}
}

func TestDamagedLineBehindAPrefixIsNamed(t *testing.T) {
	const header = "May 17 10:05:03 web1 nginx: "
	r := replayed(t, header+line("192.0.2.1", 0, "/")+header+"192.0.2.1 - - [17/May/20\n")
	assert.Equal(t, []int{1, 1, 0}, []int{r.Requests, r.Skipped, r.Ignored})
}

func TestATimeWithoutADateIsInItsPrefixsZone(t *testing.T) {
	for _, zone := range []string{"+1200", "-1200"} {
		log := "2026-06-03T10:00:00" + zone + " h a[1]: 10:00:00 | 200 | 1ms | 192.0.2.1 | GET | /a\n" +
			"2026-06-03T10:00:02" + zone + " h a[1]: 10:00:01 | 200 | 1ms | 192.0.2.1 | GET | /a\n"
		r := replayed(t, log)
		assert.Equal(t, []string{"2026-06-03 10:00:00", "2026-06-03 10:00:01"}, []string{r.From.Format(time.DateTime), r.To.Format(time.DateTime)}, zone)
	}
}

func TestLoadBalancersLineMayLackAByteCount(t *testing.T) {
	const log = `https 2026-04-03T10:00:00.250000Z app/d/0 192.0.2.1:40000 - -1 -1 -1 460 - 12 - "GET https://e:443/a HTTP/1.1" "demo" - -`
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, log))
}
