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
)

const sample = "../../docs/sample.log"

func execute(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(args, strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func replayed(t *testing.T, stdin string, args ...string) (r report) {
	t.Helper()
	status, stdout, stderr := execute(stdin, append(args, "--json")...)
	require.Zero(t, status, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	return r
}

func line(client string, second int, path string) string {
	return fmt.Sprintf("%s - - [17/May/2015:10:05:%02d +0000] \"GET %s HTTP/1.1\" 200 5 \"-\" \"curl\"\n", client, second, path)
}

func TestRealLog(t *testing.T) {
	const log = "../../../shared/logs/apache_combined.log"
	if _, err := os.Stat(log); err != nil {
		t.Skip("the real access log is not part of the repository")
	}
	r := replayed(t, "", "--limit", "fixed 5/10s", log, "-l", "sliding 5/10s", "--limit=token 5/10s")
	got := []int{r.Requests, r.Clients, r.Skipped}
	for _, l := range r.Limits {
		got = append(got, l.Refused, l.ClientsRefused)
	}
	assert.Equal(t, []int{10000, 1753, 0, 672, 57, 757, 61, 413, 35}, got)
}

func TestLimits(t *testing.T) {
	log := strings.Repeat(line("192.0.2.1", 0, "/"), 4) + line("192.0.2.2", 0, "/")
	r := replayed(t, log, "-l", "leaky 1/10s burst=3", "-l", "fixed 1/m shadow")
	assert.Equal(t, []limitReport{
		{Limit: "leaky 1/10s burst=3", Refused: 1, ClientsRefused: 1, Delays: &delayReport{2, 15, 20}, HardestHit: []clientReport{{"192.0.2.1", 4, 1}}},
		{Limit: "fixed 1/1m shadow", Refused: 3, ClientsRefused: 1, HardestHit: []clientReport{{"192.0.2.1", 4, 3}}},
	}, r.Limits)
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
	assert.Contains(t, warned(strings.Repeat(one, 19)+line("192.0.2.2", 0, "/"), "100/m"), "95.0% of requests come from one address")
}

func TestLogTextStaysText(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.html")
	log := strings.Repeat(`{"ts":1431857103,"user":"<script>\u001b[2J\t\u202e"}`+"\n", 10)
	status, stdout, stderr := execute(log, "--key-field", "user", "-l", "1/h", "--html", page)
	require.Zero(t, status, stderr)
	for _, out := range []string{stdout, stderr} {
		assert.Contains(t, out, `<script>\x1b[2J\t\u202e`)
	}
	_, stdout, _ = execute(log, "--key-field", "user", "-l", "1/h", "--json")
	assert.Contains(t, stdout, `"client": "\u003cscript\u003e\u001b[2J\t\u202e"`)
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
		{"", []string{"-", log}, 0, "- is empty"},
		{"", []string{"--html", log, sample}, 2, "overwrite"},
		{"", nil, 1, "it is empty"},
		{"hello\n", []string{log, "-"}, 1, "expected the Common or Combined format"},
		{`{"who":"a"}`, nil, 1, "name yours with --key-field"},
		{"\x1f\x8b\x08", nil, 1, "standard input: unexpected EOF"},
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
