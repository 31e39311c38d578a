package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	loggedAt  = "[17/May/2015:10:05:03 +0000]"
	requested = `"GET /a HTTP/1.1" 200 5 "-" "curl"`
	ofNames   = "names that are not addresses"
)

func TestTheAddressBeforeTheTimeIsTheClientWhereverItStands(t *testing.T) {
	for _, head := range []string{
		"shop.example ADDR", "shop.example ADDR -", "shop.example ADDR ada", "shop.example ADDR - Ada Lovelace", "shop.example:443 ADDR -",
		"shop.example - ADDR - -", "shop.example 443 https ADDR", "_ ADDR -", "- ADDR -", "shop.example\tADDR\t-", "ADDR shop.example -",
		"ADDR - 203.0.113.66", "shop.example ADDR - 203.0.113.66", "ADDR - [ADDR] - -",
	} {
		for addr, client := range map[string]string{"192.0.2.1": "192.0.2.1", "2001:db8::1": "2001:db8::/64"} {
			text := strings.ReplaceAll(head, "ADDR", addr) + " " + loggedAt + " " + requested + "\n"
			r := replayed(t, text+text, "-l", "1/h")
			assert.Equal(t, client, r.Limits[0].HardestHit[0].Client, text)
			assert.Empty(t, r.Warnings, text)
		}
	}
}

func TestTwoAddressesBeforeTheTimeAreWarnedOf(t *testing.T) {
	for _, head := range []string{"203.0.113.5 192.0.2.1", "203.0.113.5 192.0.2.1 -", "203.0.113.5 192.0.2.1 - -", "203.0.113.5 - 192.0.2.1 - -"} {
		assert.Contains(t, replayed(t, head+" "+loggedAt+" "+requested).warnings(), "two addresses", head)
	}
	assert.Contains(t, replayed(t, "203.0.113.5 - - "+loggedAt+" 192.0.2.1 "+requested).warnings(), "two addresses")
}

func TestASiteThatIsAskedForByItsAddressIsNoClient(t *testing.T) {
	for _, head := range []string{"SITE 192.0.2.1 -", "192.0.2.1 SITE -", "SITE 192.0.2.1 - -", "192.0.2.1 SITE - -"} {
		to := func(site string) string {
			return strings.Replace(head, "SITE", site, 1) + " " + loggedAt + " " + requested + "\n"
		}
		r := replayed(t, to("shop.example")+to("203.0.113.5")+to("203.0.113.5"), "-l", "1/h")
		assert.Equal(t, 1, r.Clients, head)
		assert.Empty(t, r.Warnings, head)

		r = replayed(t, to("203.0.113.5")+to("shop.example")+to("shop.example"), "-l", "1/h")
		assert.Equal(t, r.Clients == 2, strings.Contains(r.warnings(), "the site's name: 1."), "%s: a wrong guess is warned of", head)
	}
}

func TestASiteWithAPortOrNoNameShowsWhichColumnIsTheClients(t *testing.T) {
	for _, site := range []string{"shop.example:8443", "-"} {
		rest := " 192.0.2.1 - " + loggedAt + " " + requested + "\n"
		r := replayed(t, site+rest+"203.0.113.5:8443"+rest, "-l", "1/h")
		assert.Equal(t, 1, r.Clients, site)
		assert.Empty(t, r.Warnings, site)
	}
}

func TestAHeaderInUnknownJSONIsNotTakenForTheClient(t *testing.T) {
	status, _, stderr := execute(`{"ts":1431857103,"client_ip":"192.0.2.1","path":"/a","x-forwarded-for":"203.0.113.5"}`)
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "--key-field")
}

func TestALineWhoseClientIsUnclearIsRefusedWithTheRemedy(t *testing.T) {
	for _, text := range []string{
		"shop.example " + loggedAt + " 192.0.2.1 " + requested,
		"shop.example - 192.0.2.1 " + loggedAt + " " + requested,
		`shop.example "192.0.2.1" - ` + loggedAt + " " + requested,
		"shop.example client=192.0.2.1 - " + loggedAt + " " + requested,
		"shop.example - - " + loggedAt + " " + requested + " 2001:db8::1",
		"shop.example - - " + loggedAt + " " + requested + ` "192.0.2.1, 203.0.113.5"`,
		"shop.example - - " + loggedAt + " " + requested + " rt=0.1 ip=192.0.2.1:4000",
		"- - - " + loggedAt + " " + requested + " 192.0.2.1",
		loggedAt + " " + requested + " 192.0.2.1",
		"access.log:192.0.2.1 - - " + loggedAt + " " + requested,
		strings.Repeat("a", 254) + " - - " + loggedAt + " " + requested,
	} {
		// The address in a syslog header is not the client either.
		for _, prefix := range []string{"", prefixAt(prefixes()["syslog"], time.Time{}), prefixAt(prefixes()["RFC 5424"], time.Time{})} {
			status, stdout, stderr := execute(prefix + text)
			assert.Equal(t, 1, status, prefix+text+"\n"+stdout)
			assert.Contains(t, stderr, "say which field is the client with --log-format", prefix+text)
		}
	}
	text := "shop.example " + loggedAt + " 192.0.2.1 " + requested
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, text, "--log-format", `$host [$time_local] $remote_addr "$request"`))
}

func TestNoFormatCountsANameInSilence(t *testing.T) {
	inEveryFormat([]hit{{"shop.example", "/a", "b", time.Unix(1431857103, 0).UTC()}}, []string{"bare"}, func(name, log string) {
		status, stdout, stderr := execute(log)
		assert.True(t, status == 1 || strings.Contains(stderr, ofNames), "%s: %s%s", name, stdout, stderr)
	})
	text := "shop.example 192.0.2.1 1431857103"
	assert.Contains(t, replayed(t, text, "--log-format", "$remote_addr $host $msec").warnings(), ofNames+", such as shop.example.")
	assert.NotContains(t, replayed(t, text, "--log-format", "$host $remote_addr $msec", "--key-field", "host").warnings(), ofNames)
	assert.Contains(t, replayed(t, line("unix:", 0, "/")).warnings(), ofNames+", such as unix.")
}

func TestNamesThatAServerLookedUpCountWithAWarning(t *testing.T) {
	mentions := `crawler.example - - ` + loggedAt + ` "GET /a?ip=192.0.2.9 HTTP/1.1" 200 5 "http://192.0.2.9/" "bot 1.2.3.4 (Chrome/120.0.0.0), 192.0.2.9"` + "\n"
	r := replayed(t, line("a.example", 0, "/")+mentions+mentions+line("2001:db8::1", 0, "/"), "-l", "1/h")
	assert.Equal(t, []int{4, 3, 0}, []int{r.Requests, r.Clients, r.Skipped})
	assert.Contains(t, r.warnings(), "75.0% of requests are counted against "+ofNames+", such as crawler.example.")
}

func TestALineWithoutAPeerCountsItsForwardedList(t *testing.T) {
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, "- - - "+loggedAt+" "+requested+` "192.0.2.1"`))
}

func TestFieldsAfterTheTimeDoNotMakeALineS3s(t *testing.T) {
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, "192.0.2.1 - - "+loggedAt+" shop.example https 443 TLSv1.3 - "+requested))
}

func TestThePeerCountsWhereTheServersOwnChoiceIsNoAddress(t *testing.T) {
	assert.Equal(t, []string{"192.0.2.1"}, clientsOf(t, `{"ts":1431857103,"ClientAddr":"192.0.2.1:4000","ClientHost":"unknown"}`))
}

func TestS3sOwnRecordsAreNotRequests(t *testing.T) {
	requests, err := os.ReadFile("testdata/s3.log")
	require.NoError(t, err)
	const start = "0a1b2c media " + loggedAt
	records := start + ` - AmazonS3 01 S3.EXPIRE.OBJECT a "-" - - - 5 - - "-" "-" -` + "\n" +
		start + ` - svc:s3.amazonaws.com 02 REST.PUT.OBJECT a "PUT /a HTTP/1.1" 200 - - 5 9 8 "-" "-" -` + "\n" +
		start + ` 192.0.2.10 - 03 REST.COPY.OBJECT_GET a - 200 - - 5 - - - - -` + "\n" +
		start + ` 192.0.2.10 - 04 BATCH.DELETE.OBJECT a "-" 204 - - 5 - - "-" "-" -` + "\n"
	r := replayed(t, records+string(requests), "-l", "1/h")
	assert.Equal(t, []int{3, 2, 0, 4}, []int{r.Requests, r.Clients, r.Skipped, r.Ignored})
	assert.Empty(t, r.Warnings)

	r = replayed(t, records, "-", "testdata/s3.log")
	assert.Equal(t, 3, r.Requests, "a file that has nothing else does not stop the others")
	assert.Contains(t, r.warnings(), "S3's own work")
}
