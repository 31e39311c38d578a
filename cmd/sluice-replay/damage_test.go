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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func gzipped(t *testing.T, text string) string {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return zipped.String()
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

	older := filepath.Join(t.TempDir(), "access.log.1")
	require.NoError(t, os.WriteFile(older, []byte(gzipped(t, strings.Join(backwards[700:], ""))), 0o600))
	assert.Equal(t, want, replayed(t, strings.Join(backwards[:700], ""), append(limits, "-", older)...), "rotated")
}

func TestUnreadableLinesAreCountedAndNamed(t *testing.T) {
	const maxLine = 1 << 20
	good := line("192.0.2.1", 0, "/")
	ofLength := func(n int) string { return strings.TrimSpace(good) + strings.Repeat("x", n-len(good)+1) + "\n" }
	r := replayed(t, ofLength(maxLine)+ofLength(maxLine+1)+ofLength(3*maxLine)+"junk\n"+
		line("192.0.2.999", 0, "/")+line("192.0.2.1", 61, "/")+`{"ClientIP":"192.0.2.1","ts":143185710`+"\n"+good, "-l", "1/h")
	assert.Equal(t, []int{2, 6}, []int{r.Requests, r.Skipped})
	assert.Equal(t, []string{
		"skipped standard input:2: the line is over 1 MiB", "skipped standard input:3: the line is over 1 MiB",
		"skipped standard input:4: it is in no known format", "skipped standard input:5: its client is not an address",
		"skipped standard input:6: it is in no known format", "skipped 1 more unreadable lines",
	}, r.Warnings)
}

func TestAProgramsOtherOutputIsNotDamage(t *testing.T) {
	const good = `[GIN] 2026/04/03 - 10:00:00 | 200 | 1ms | 192.0.2.1 | GET "/"` + "\n"
	r := replayed(t, "[GIN-debug] Listening and serving HTTP on 0.0.0.0:8080\n"+good+"Error #01: no such user\n"+strings.Replace(good, "/04/", "/44/", 1))
	assert.Equal(t, []int{1, 2, 1}, []int{r.Requests, r.Ignored, r.Skipped})
}

func TestTruncatedGzipGivesWhatItHolds(t *testing.T) {
	raw, err := os.ReadFile(sample)
	require.NoError(t, err)
	zipped := gzipped(t, string(raw))
	r := replayed(t, zipped[:len(zipped)/2])
	assert.InDelta(t, 780, r.Requests, 200)
	assert.Zero(t, r.Skipped)
	assert.Contains(t, r.warnings(), "truncated")
}

func TestStrayTimesDoNotFlattenTheChart(t *testing.T) {
	var log string
	for second := range 60 {
		log += line("192.0.2.1", second, "/")
	}
	one, page := line("192.0.2.2", 0, "/"), filepath.Join(t.TempDir(), "page.html")
	r := replayed(t, strings.Replace(one, "2015", "1970", 1)+log+strings.Replace(one, "2015", "2099", 1), "-l", "1/h", "--html", page)
	assert.Equal(t, 62, r.Requests)
	assert.Contains(t, r.warnings(), "such as 1970-05-17 10:05:00: 2.")
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(html), "1 requests in 1s")

	assert.Contains(t, replayed(t, strings.Repeat(strings.Replace(one, "2015", "1970", 1), 20)+strings.Repeat(log, 10)).warnings(), "stray")
	assert.NotContains(t, replayed(t, log+strings.ReplaceAll(log, "2015", "2016")).warnings(), "stray", "two real logs a year apart")
}

func TestAFileNamedTwiceCountsOnce(t *testing.T) {
	r := replayed(t, line("192.0.2.1", 0, "/"), "testdata/gin.log", "-", "testdata/../testdata/gin.log", "-")
	assert.Equal(t, 7, r.Requests)
	assert.Equal(t, 2, strings.Count(r.warnings(), "counts once"))
}
