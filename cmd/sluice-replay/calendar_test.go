package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWeeksAndAnchors(t *testing.T) {
	var log strings.Builder
	for _, date := range []int{16, 17, 18, 19} { // from Saturday to Tuesday
		fmt.Fprintf(&log, "192.0.2.1 - - [%d/May/2015:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n", date)
	}
	for limit, refused := range map[string]int{
		"calendar 2/week":                              0,
		"calendar 2/week from=2026-05-17":              1,
		"calendar 2/month":                             2,
		"calendar 2/month from=2015-01-18":             0,
		"calendar 2/month from=2015-01-18 10:01":       1,
		"calendar 2/month from=2015-01-18T10:01+01:00": 0,
	} {
		for _, option := range []string{"", " shadow"} { // A shadow limit is made anew, to be enforced.
			assert.Equal(t, refused, replayed(t, log.String(), "-l", limit+option).Limits[0].Refused, limit+option)
		}
	}
}
