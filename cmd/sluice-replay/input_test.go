package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func read(text string, f format) (*traffic, error) {
	return readLogs([]string{"-"}, f, strings.NewReader(text), io.Discard)
}

// formats are lines that all say the same.
func formats() []string {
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

func TestFormats(t *testing.T) {
	for _, text := range formats() {
		got, err := read(text, format{})
		if assert.NoError(t, err, text) {
			assert.Equal(t, &traffic{requests: []request{{second: 1431857103}}, clients: []string{"198.51.100.7"}}, got, text)
		}
	}
}

func TestTwoAddressesAreReadWithADoubt(t *testing.T) {
	got, err := read(line("192.0.2.1 198.51.100.7", 0, "/"), format{})
	require.NoError(t, err)
	assert.Equal(t, []string{"198.51.100.7"}, got.clients)
	assert.Contains(t, got.doubts[0], "two addresses")
}

func TestCaddysErrorsAreNotRequests(t *testing.T) {
	const rest = `","ts":1431857103.5,"request":{"client_ip":"192.0.2.1","headers":{"Key":["a"]}}}` + "\n"
	got, err := read(`{"logger":"http.log.error`+rest+`{"logger":"http.log.access.log0`+rest, format{keyField: "request.headers.Key"})
	require.NoError(t, err)
	assert.Len(t, got.requests, 1)
	assert.Equal(t, []string{"a"}, got.clients)
}

func TestOwnFields(t *testing.T) {
	got, err := read(`{"@at":"2015-05-17 10:05:03.25","user":{"id":42}}`+"\n"+`{"@at":1431857104,"user.id":"42"}`,
		format{keyField: "user.id", timeField: "@at"})
	require.NoError(t, err)
	assert.Equal(t, &traffic{requests: []request{{1431857103, 250_000, 0}, {1431857104, 0, 0}}, clients: []string{"42"}}, got)
}

func TestClientsAreGroupedAsMiddlewareGroupsThem(t *testing.T) {
	var log string
	for _, client := range []string{"2001:db8::1", "2001:DB8::B", "64:ff9b::192.0.2.2", "192.0.2.2", "Host.Example.com", "unix:"} {
		log += line(client, 0, "/")
	}
	got, err := read(log, format{})
	require.NoError(t, err)
	assert.Equal(t, []string{"2001:db8::/64", "192.0.2.2", "host.example.com", "unix"}, got.clients)
}

func TestUntidyLogsGiveTheSameResult(t *testing.T) {
	raw, err := os.ReadFile(sample)
	require.NoError(t, err)
	clean, limits := string(raw), []string{"-l", "fixed 5/10s", "-l", "leaky 1/s"}
	want := replayed(t, clean, limits...)

	backwards := slices.Collect(strings.Lines(clean))
	slices.Reverse(backwards)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"backwards":    strings.Join(backwards, ""),
		"CRLF and BOM": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"empty lines":  strings.ReplaceAll(clean, "\n", "\n \n\n") + "\x1a",
		"stray bytes":  strings.ReplaceAll(clean, "\n", " \xff\r\x00x\n\x00\xfe"),
		"NULs":         strings.Replace(clean, "\n", "\x00\x00", 9),
		"no last end":  strings.TrimSpace(clean),
		"UTF-16":       utf16,
	} {
		assert.Equal(t, want, replayed(t, text, limits...), name)
	}

	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = io.WriteString(w, strings.Join(backwards[700:], ""))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	older := filepath.Join(t.TempDir(), "access.log.1")
	require.NoError(t, os.WriteFile(older, zipped.Bytes(), 0o600))
	assert.Equal(t, want, replayed(t, strings.Join(backwards[:700], ""), append(limits, "-", older)...), "rotated")
}

func TestUnreadableLinesAreCountedAndNamed(t *testing.T) {
	good := line("192.0.2.1", 0, "/")
	ofLength := func(n int) string { return strings.TrimSpace(good) + strings.Repeat("x", n-len(good)+1) + "\n" }
	got, err := read(ofLength(maxLine)+ofLength(maxLine+1)+ofLength(3*maxLine)+line("192.0.2.1, 10.0.0.1", 0, "/")+
		line("192.0.2.999", 0, "/")+line("192.0.2.1", 61, "/")+`{"ClientIP":"192.0.2.1","ts":143185710`+"\n"+good, format{})
	require.NoError(t, err)
	assert.Len(t, got.requests, 2)
	assert.Equal(t, 6, got.skipped)
	assert.Equal(t, []string{
		"standard input:2: the line is over 1 MiB", "standard input:3: the line is over 1 MiB",
		"standard input:4: its client is not one address", "standard input:5: its client is not one address",
		"standard input:6: " + errNoTime.Error(),
	}, got.skips)
}

func FuzzLine(f *testing.F) {
	for _, seed := range formats() {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, text []byte, filtered bool) {
		c := newCollector(format{})
		if filtered {
			c.format.pathPrefix = "/"
		}
		err := c.addLine(text)
		got := c.finish()
		if !filtered {
			require.Equal(t, err == nil, len(got.requests) > 0)
		}
		for _, r := range got.requests {
			require.NotEmpty(t, got.clients[r.client])
			require.Less(t, r.micro, uint32(time.Second/time.Microsecond))
		}
	})
}
