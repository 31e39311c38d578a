package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatMayMakeACountWrongIsWarnedOf(t *testing.T) {
	const request = `{"time":"2015-05-17T10:05:03Z","remote_ip":"192.0.2.1","uri":"/a"}` + "\n"
	combined := line("192.0.2.1", 0, "/a")
	for _, c := range []struct {
		log   string
		flags []string
		want  string
	}{
		{request + `{"time":"2015-05-17T10:05:03Z","ip":"192.0.2.1","uri":"/a"}`, nil, "skipped standard input:2: it has no known field for the client"},
		{request + `{"time":"2015-05-17T10:05:03Z","remote_i`, nil, "skipped standard input:2"},
		{request + `{"time":"2015-05-17T10:05:03Z","remote_ip":"192.0.2.1","msg":"login"}`, nil, "but no path: 1."},
		{"nginx-1 | " + combined + "api-1 | " + request + "api-2 | " + request, nil, "the services nginx, api."},
		{combined, []string{"--log-format", `$remote_addr - - [$time_local] "$request" $status rt=$time "$http_x_forwarded_for"`}, "stop matching --log-format"},
		{combined, []string{"--exclude", "/a", "--exclude", "*.css"}, "no path matches --exclude *.css"},
		{combined, []string{"--log-format", "$remote_addr - - [$time_local]", "--exclude", "*.css"}, "no line has a path"},
		{combined, []string{"--log-format", "$remote_addr - - [$time_local]", "--path", "/a"}, "no line has a path"},
		{gzipped(t, combined)[:20], []string{"-", sample}, "truncated"},
	} {
		assert.Contains(t, replayed(t, c.log, append(c.flags, "-l", "1/h")...).warnings(), c.want)
	}
}

func TestWhatIsRoutineIsNotWarnedOf(t *testing.T) {
	combined := line("192.0.2.1", 0, "/a")
	for log, flags := range map[string][]string{
		combined + strings.Replace(combined, "GET /a HTTP/1.1", "-", 1):                           {"--path", "/a"},
		"api-1 | " + combined + "db-1 | ready\n":                                                  nil,
		combined + line("192.0.2.1", 0, "/.well-known/x"):                                         {"--exclude", ".well-known/"},
		`{"ts":1431857103,"remote_ip":"192.0.2.1"}` + "\n" + `{"ts":1431857103,"msg":"starting"}`: nil,
	} {
		r := replayed(t, log, append(flags, "-l", "1/h")...)
		assert.Equal(t, 1, r.Requests, log)
		assert.Empty(t, r.Warnings, log)
	}
}

func TestCommonestPathsSurviveALogOfOneOffPaths(t *testing.T) {
	var log strings.Builder
	log.WriteString(line("192.0.2.1", 0, "/") + strings.Repeat(line("192.0.2.1", 0, "/login"), 2))
	for i := range 70_000 {
		fmt.Fprintf(&log, `{"ts":1431857103,"remote_ip":"11.%d.%d.%d","uri":"/items/%d"}`+"\n", i>>16, i>>8&255, i&255, i)
	}
	assert.Equal(t, "[{/login 2}]", fmt.Sprint(replayed(t, log.String(), "-l", "1/h").Limits[0].HardestHit[0].Paths))
}
