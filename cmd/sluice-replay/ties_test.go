package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In each log every client, path, user agent and kind of asset is as common as the others.
func TestEqualCountsComeOutInOneOrder(t *testing.T) {
	for sign, format := range map[string]string{
		"from private addresses, such as 10.0.0.1":       `10.0.0.%d - - %s "GET /a.%s HTTP/1.1" 200 5 "-" "agent %d"`,
		"from a few addresses, such as 192.0.2.1":        `192.0.2.%d - - %s "GET /a.%s HTTP/1.1" 200 5 "-" "agent %d"`,
		"clients, such as 203.0.113.1, that forwarded":   `203.0.113.%d - - %s "GET /a.%s HTTP/1.1" 200 5 "-" "agent %d" "192.0.2.1"`,
		"names that are not addresses, such as host-1.x": `host-%d.x - - %s "GET /a.%s HTTP/1.1" 200 5 "-" "agent %d"`,
	} {
		var lines []string
		for client := 1; client <= 7; client++ {
			for i := range 12 {
				lines = append(lines, fmt.Sprintf(format, client, loggedAt, []string{"png", "js", "css", "gif"}[i%4], i))
			}
		}
		output := func(flags ...string) string {
			page := filepath.Join(t.TempDir(), "page.html")
			status, stdout, stderr := execute(strings.Join(lines, "\n"), append(flags, "--html", page)...)
			require.Zero(t, status, stderr)
			html, err := os.ReadFile(page)
			require.NoError(t, err)
			return stderr + stdout + string(html)
		}
		want := output("-l", "1/h") + output()
		assert.Contains(t, want, sign)
		assert.Contains(t, want, "3 for /a.css\n      3 for /a.gif\n      3 for /a.js\n      mostly as agent 0\n")
		slices.Reverse(lines)
		assert.Equal(t, want, output("-l", "1/h")+output(), sign)
	}
}
