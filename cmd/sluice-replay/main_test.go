package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/report"
)

const sample = "../../docs/sample.log"

func execute(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(args, strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

// result has a report's JSON.
type result struct{ report.Report }

func (r result) warnings() string { return strings.Join(r.Warnings, "\n") }

func replayed(t *testing.T, stdin string, args ...string) (r result) {
	t.Helper()
	status, stdout, stderr := execute(stdin, append(args, "--json")...)
	require.Zero(t, status, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	return r
}

func line(client string, second int, path string) string {
	return fmt.Sprintf("%s - - [17/May/2015:10:05:%02d +0000] \"GET %s HTTP/1.1\" 200 5 \"-\" \"curl\"\n", client, second, path)
}

func TestLimits(t *testing.T) {
	log := strings.Repeat(line("192.0.2.1", 0, "/"), 4) + line("192.0.2.2", 0, "/")
	_, stdout, _ := execute(log, "-l", "leaky 1/10s burst=3", "-l", "fixed 1/m shadow", "--json")
	const client = `"client": "192.0.2.1", "requests": 4, "paths": [{"text": "/", "requests": 4}], "user_agent": "curl"`
	assert.JSONEq(t, `{
		"requests": 5, "clients": 2, "skipped": 0, "ignored": 0, "excluded": 0, "warnings": [], "advice": [],
		"from": "2015-05-17T10:05:00Z", "to": "2015-05-17T10:05:00Z",
		"limits": [
			{"limit": "leaky 1/10s burst=3", "refused": 1, "clients_refused": 1, "hardest_hit": [{`+client+`, "refused": 1}],
				"delays": {"delayed": 2, "mean_seconds": 15, "max_seconds": 20}},
			{"limit": "fixed 1/1m shadow", "refused": 3, "clients_refused": 1, "hardest_hit": [{`+client+`, "refused": 3}]}
		]}`, stdout)
}

func TestSuggestionsAreTheSmallestThatWork(t *testing.T) {
	r := replayed(t, "", sample)
	require.Len(t, r.Peaks, 3)
	assert.EqualValues(t, 120, r.Peaks[1].Max)
	for _, p := range r.Peaks {
		for limit, spared := range map[string]float64{p.Limit99: 0.99, p.Limit999: 0.999} {
			var n int
			var per string
			_, err := fmt.Sscanf(limit, "sliding %d/%s", &n, &per)
			require.NoError(t, err)
			tried := replayed(t, "", sample, "-l", limit, "-l", fmt.Sprintf("sliding %d/%s", n-1, per)).Limits
			assert.LessOrEqual(t, float64(tried[0].ClientsRefused), (1-spared)*float64(r.Clients), limit)
			assert.Greater(t, float64(tried[1].ClientsRefused), (1-spared)*float64(r.Clients), limit)
		}
	}
}

func TestPath(t *testing.T) {
	log := line("192.0.2.1", 0, "/%61pi/a") + line("192.0.2.2", 0, "http://example.com/api/b") + line("192.0.2.3", 0, "/x?to=http://a/api/") +
		`{"ts":1431857103,"request":{"remote_ip":"192.0.2.4","uri":"/api/c"}}` + "\n" +
		`{"msec":"1431857103.5","remote_addr":"192.0.2.5","uri":"/index.php","request":"GET /api/d HTTP/2.0"}`
	assert.Equal(t, 4, replayed(t, log, "--path", "api/").Clients)
	r := replayed(t, log, "--path", "/none", "-l", "1/s", "--html", filepath.Join(t.TempDir(), "page.html"))
	assert.Contains(t, r.Warnings[0], "--path")
}

func TestWarnings(t *testing.T) {
	warned := func(log, limit string) string { return strings.Join(replayed(t, log, "-l", limit).Warnings, "\n") }
	one := line("192.0.2.1", 0, "/")
	for _, limit := range []string{"10/s", "fixed 5/2s", "6000/m burst=10", "leaky 600/m"} {
		assert.Contains(t, warned(one, limit), "whole seconds", limit)
		assert.Empty(t, warned(`{"ts":1431857103.25,"ClientIP":"192.0.2.1"}`, limit), limit)
	}
	assert.Contains(t, warned(one+one+`{"ts":1431857103.25,"ClientIP":"192.0.2.1"}`, "2/s"), "whole seconds")
	assert.Empty(t, warned(one, "5/10s"))
}

func TestLogTextStaysText(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.html")
	log := strings.Repeat(`{"ts":1431857103,"user":"<script>\u001b[2J\t\u202e","uri":"/<script>%1b","user_agent":"<script>\r"}`+"\n", 10)
	status, stdout, stderr := execute(log, "--key-field", "user", "-l", "1/h", "--html", page)
	require.Zero(t, status, stderr)
	assert.Contains(t, stdout, `<script>\x1b[2J\t\u202e`)
	_, _, stderr = execute(log, "--key-field", "user", "--exclude", "/\x1b[2J")
	assert.Contains(t, stderr, `/\x1b[2J`)
	_, stdout, _ = execute(log, "--key-field", "user", "-l", "1/h", "--json")
	assert.Contains(t, stdout, `"client": "\u003cscript\u003e\u001b[2J\t\u202e"`)
	_, stdout, _ = execute(log, "--key-field", "user", "-l", "1/h")
	assert.Contains(t, stdout, `10 for /<script>\x1b`+"\n"+`      mostly as <script>\r`)
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(html), "&lt;script&gt;")
	for _, absent := range []string{"<script", "http:", "https:", "ZgotmplZ", "NaN"} {
		assert.NotContains(t, string(html), absent)
	}
}

func TestExitStatus(t *testing.T) {
	log := filepath.Join(t.TempDir(), "access.log")
	require.NoError(t, os.WriteFile(log, []byte(line("192.0.2.1", 0, "/")), 0o600))
	for _, c := range []struct {
		stdin  string
		args   []string
		status int
		says   string
	}{
		{"", []string{"--help"}, 0, "Examples:"},
		{"", []string{log, "--limt", "1/s"}, 2, "--limt"},
		{"", []string{log, "--limit", "1.000/h"}, 2, "ambiguous"},
		{"", []string{log, "--html", log}, 2, "overwrite"},
		{"", []string{"absent.log"}, 1, "absent.log"},
		{"", []string{"-", log}, 0, "standard input: it is empty"},
		{"", []string{"--html", log, sample}, 2, "overwrite"},
		{"", nil, 1, "it is empty"},
		{"hello\n", []string{log, "-"}, 1, "expected the Common or Combined format"},
		{`{"who":"a"}`, nil, 1, "name yours with --key-field"},
		{"\x1f\x8b\x08", nil, 1, "standard input: its gzip header is damaged"},
		{"", []string{"testdata/json-array.json"}, 1, "a JSON array, not JSON lines"},
		{"{\n  \"ts\": 1\n}", nil, 1, "spread over many lines"},
		{"PK\x03\x04\x14\x00", nil, 1, "not text"},
		{"", []string{"testdata/apache-ssl-request.log"}, 1, "--log-format"},
		{"", []string{log, "--log-format", "$msec $remote_addr"}, 1, "no line matches --log-format"},
		{"", []string{log, "--log-format", " - [] "}, 2, "single quotes"},
		{"", []string{log, "--log-format", "$remote_addr $at"}, 2, "--time-field"},
		{"", []string{log, "--log-format", "$msec $who"}, 2, "--key-field"},
		{"", []string{log, "--log-format", "$msec$remote_addr"}, 2, "nothing parts $remote_addr"},
		{"", []string{log, "--key-field", "user"}, 1, "need --log-format"},
		{"", []string{log, "--trusted", "10.0.0.0/33"}, 2, `"10.0.0.0/33" is not an address`},
		{"", []string{log, "--trusted", "any"}, 2, "--trusted and --hops"},
		{"", []string{log, "--hops", "1"}, 2, "--hops needs --trusted"},
		{"", []string{log, "--exclude", "*.{css,js}"}, 2, "repeat the flag"},
	} {
		status, stdout, stderr := execute(c.stdin, c.args...)
		assert.Equal(t, c.status, status, c.args)
		assert.Contains(t, stdout+stderr, c.says)
	}
}

func TestBansAndMembers(t *testing.T) {
	log := strings.Repeat(line("192.0.2.1", 0, "/"), 2) + line("192.0.2.1", 20, "/") + line("192.0.2.1", 30, "/")
	r := replayed(t, log, "-l", "fixed 1/10s", "-l", "fixed 1/10s ban=30s")
	assert.Equal(t, []int{1, 2}, []int{r.Limits[0].Refused, r.Limits[1].Refused})

	status, _, stderr := execute(log, "-l", "5/m per-member")
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr, "per-member cannot be tried, since")
}

func TestRequestsInFlightAreRefusedWithTheReason(t *testing.T) {
	for _, limit := range []string{"inflight 5", "In-Flight 5 per-member shadow"} {
		status, _, stderr := execute(line("192.0.2.1", 0, "/"), "-l", "5/m", "-l", limit)
		assert.Equal(t, 2, status)
		assert.Contains(t, stderr, "cannot be replayed, since the replay knows when each request was logged and not how long it ran")
	}
}

func TestExclude(t *testing.T) {
	var log string
	for _, path := range []string{"/a.css?v=1", "/static/b.js", "/app/static/c", "/api/1/health", "/api/d?e=.css", "/favicon.ico"} {
		log += line("192.0.2.1", 0, path)
	}
	for pattern, want := range map[string]int{
		"*.css": 1, ".css": 1, "/static/": 1, "/static": 1, "/static/*": 1, "static/": 2, "/api/*/health": 1, "favicon.ico": 1, "*.cs": 0,
	} {
		r := replayed(t, log, "--exclude", pattern)
		assert.Equal(t, []int{want, 6 - want}, []int{r.Excluded, r.Requests}, pattern)
	}
	assert.Equal(t, 2, replayed(t, log, "--exclude", "*.css", "--exclude", "*.js").Excluded)
}

func TestAdvice(t *testing.T) {
	page := line("192.0.2.1", 0, "/") + strings.Repeat(line("192.0.2.1", 1, "/a.png"), 3) + line("192.0.2.1", 1, "/b.css") + line("192.0.2.1", 2, "/api")
	_, stdout, _ := execute(page, "-l", "1/h")
	assert.Contains(t, stdout, "80.0% of the requests that token 1/1h refuses are for assets")
	assert.Contains(t, stdout, "--exclude '*.png' --exclude '*.css'\n")
	assert.Empty(t, replayed(t, page, "-l", "1/h", "--exclude", "*.png").Advice)

	// The first two share a slot, so both are held until the second is an hour old.
	slots := line("192.0.2.1", 0, "/") + line("192.0.2.1", 30, "/") + strings.Replace(line("192.0.2.1", 10, "/"), ":10:05:", ":11:05:", 1)
	r := replayed(t, slots)
	assert.Equal(t, "2 sliding 3/1h", fmt.Sprint(r.Peaks[2].Max, " ", r.Peaks[2].Limit999))
	assert.Contains(t, r.Advice[0], "60 slots")
	few := replayed(t, line("192.0.2.1", 0, "/")).Advice
	require.Len(t, few, 1)
	assert.Contains(t, few[0], "these limits cover even the busiest")
	assert.Contains(t, strings.Join(replayed(t, "", sample).Advice, " "), "the limits for 99.9% cover even the busiest")
}

func TestCommonPathSurvivesAFloodOfRareOnes(t *testing.T) {
	var log strings.Builder
	for i := range 70_000 {
		log.WriteString(line("192.0.2.2", 0, fmt.Sprint("/item/", i)))
		if i%1000 == 0 && i < 5000 {
			log.WriteString(line("192.0.2.1", 0, "/login"))
		}
	}
	assert.Equal(t, "[{/login 5}]", fmt.Sprint(replayed(t, log.String(), "-l", "1/h").Limits[0].HardestHit[1].Paths))
}
