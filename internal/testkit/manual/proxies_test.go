package manual

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// configIn reads the fields of an IPConfig as the table writes them.
func configIn(t *testing.T, cell string) keyfuncs.IPConfig {
	fields := regexp.MustCompile("^`" + `Trusted: (?:itsRanges|\[\]string\{"(.+?)"\})(?:, Hops: (\d))?(?:, Header: "(.+?)")?` + "`").FindStringSubmatch(cell)
	require.NotNil(t, fields, cell)
	if fields[1] == "" {
		fields[1] = "203.0.113.0/24" // This stands for a provider's ranges.
	}
	hops, _ := strconv.Atoi(fields[2])
	return keyfuncs.IPConfig{Trusted: []string{fields[1]}, Hops: hops, Header: fields[3]}
}

func TestEachProxysRowFindsTheClient(t *testing.T) {
	const client, forged = "198.51.100.7", "192.0.2.1"
	// What reaches the service when the client writes both headers itself.
	arrivals := map[string]struct{ peer, appended, connecting string }{
		"nginx":                            {"127.0.0.1", client, forged},
		"A load balancer":                  {"10.0.0.2", client, forged},
		"CloudFront":                       {"10.0.0.2", client + ", 203.0.113.9", forged},
		"Google":                           {"203.0.113.2", client + ", 192.0.2.200", forged},
		"Cloudflare |":                     {"203.0.113.2", client, client},
		"Cloudflare, then a load balancer": {"10.0.0.2", client + ", 203.0.113.9", client},
		"Cloudflare Tunnel":                {"[::1]", client, client},
	}
	page := readAll(t, "docs/keys.md")["docs/keys.md"]
	assert.Equal(t, len(arrivals), strings.Count(page, "| `Trusted:"), "each row needs a case")
	for row, arrival := range arrivals {
		_, rest, found := strings.Cut(page, "\n| "+row)
		require.True(t, found, row)
		key := keyfuncs.MustClientIP(configIn(t, rest[strings.Index(rest, "`Trusted:"):]))

		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = arrival.peer + ":50000"
		r.Header.Set("X-Forwarded-For", forged+", "+arrival.appended)
		r.Header.Set("CF-Connecting-IP", arrival.connecting)
		assert.Equal(t, client, key(nethttp.Request(r)), row)

		r.RemoteAddr = "198.51.100.99:50000"
		assert.Equal(t, "198.51.100.99", key(nethttp.Request(r)), "%s, bypassed", row)
	}
}
