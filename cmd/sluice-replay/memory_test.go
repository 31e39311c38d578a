package main

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests check what bounds time and memory. scripts/bench-replay.sh measures both.

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func memoryStats() (m runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&m)
	return m
}

// heldFor returns how many more bytes are in use after a replay has read n lines than before the first.
func heldFor(t *testing.T, n int, lineAt func(i int) string, flags ...string) int64 {
	t.Helper()
	var before, after uint64
	next, current := 0, strings.NewReader("")
	log := readerFunc(func(p []byte) (int, error) {
		switch {
		case current.Len() > 0:
		case next == n:
			after = memoryStats().HeapAlloc
		default:
			if next == 1 { // by now the buffers exist
				before = memoryStats().HeapAlloc
			}
			current.Reset(lineAt(next))
			next++
		}
		return current.Read(p)
	})
	var stderr strings.Builder
	require.Zero(t, run(flags, log, io.Discard, &stderr), stderr.String())
	return int64(after) - int64(before)
}

func TestLongLinesAreNotKept(t *testing.T) {
	const lines, length = 40, 32 << 10
	long := strings.Repeat("x", length)
	for name, c := range map[string]struct {
		format string
		flags  []string
	}{
		"path":       {format: `{"ts":14318571%02d,"remote_ip":"192.0.2.1","uri":"/%s"}`},
		"user agent": {format: `{"ts":14318571%02d,"remote_ip":"192.0.2.1","user_agent":"%s"}`},
		"other text": {format: `{"ts":14318571%02d,"remote_ip":"192.0.2.1","uri":"/a","note":"%s"}`},
		"key":        {format: `{"ts":1431857103,"org":"%d%s"}`, flags: []string{"--key-field", "org"}},
		"source":     {format: `[pod/%d%s] 10:00:00 | 200 | 1ms | 192.0.2.1 | GET | /`},
		"time":       {format: `{"ts":"14318571%02d.` + strings.Repeat("0", length) + `","remote_ip":"192.0.2.1","uri":"%.1s"}`},
	} {
		held := heldFor(t, lines, func(i int) string { return fmt.Sprintf(c.format+"\n", i, long) }, c.flags...)
		assert.Less(t, held, int64(lines*length/4), name)
	}
}

func TestLongKeysThatBeginAlikeStayApart(t *testing.T) {
	var log string
	for _, end := range []string{"a", "b", "a"} {
		log += fmt.Sprintf(`{"ts":1431857103,"token":"%s%s"}`+"\n", strings.Repeat("x", 2000), end)
	}
	r := replayed(t, log, "--key-field", "token", "-l", "1/h")
	assert.Equal(t, []int{2, 1}, []int{r.Clients, r.Limits[0].Refused})
}

// inPieces returns a line as CRI logs it, when it cuts it into pieces of the given size.
func inPieces(text string, size int) string {
	var log strings.Builder
	for ; len(text) > size; text = text[size:] {
		log.WriteString("2015-05-17T10:05:03Z stdout P " + text[:size] + "\n")
	}
	return log.String() + "2015-05-17T10:05:03Z stdout F " + text + "\n"
}

func requestOfLength(n int) string {
	start := strings.TrimSpace(line("192.0.2.1", 0, "/"))
	return start + strings.Repeat("x", n-len(start))
}

func allocatedBy(work func()) uint64 {
	before := memoryStats().TotalAlloc
	work()
	return memoryStats().TotalAlloc - before
}

func TestJoiningPiecesCopiesInProportionToTheLine(t *testing.T) {
	cost := func(pieces int) uint64 {
		log := inPieces(requestOfLength(100*pieces), 100)
		return allocatedBy(func() { assert.Equal(t, 1, replayed(t, log, "-l", "1/h").Requests) })
	}
	assert.Less(t, cost(4000), 5*cost(1000))
}

func TestALineInPiecesHasTheSameLimitAsAWholeOne(t *testing.T) {
	const maxLine = 1 << 20
	good := line("192.0.2.1", 0, "/")
	assert.Equal(t, 1, replayed(t, inPieces(requestOfLength(maxLine), 16<<10)).Requests)

	// What follows the limit is no line of its own, even if it looks like one.
	tooLong := requestOfLength(maxLine+16<<10) + strings.TrimSpace(line("203.0.113.66", 0, "/"))
	r := replayed(t, inPieces(tooLong, 16<<10)+inPieces(strings.TrimSpace(good), 9), "-l", "1/h")
	assert.Equal(t, []int{1, 1, 1}, []int{r.Requests, r.Clients, r.Skipped})
	assert.Contains(t, r.warnings(), "over 1 MiB")
}

func TestPiecesWithoutAnEndAreNotKept(t *testing.T) {
	long := strings.Repeat("x", 128<<10)
	held := heldFor(t, 32, func(i int) string {
		if i == 0 {
			return line("192.0.2.1", 0, "/")
		}
		return "2015-05-17T10:05:03Z stdout P " + long + "\n"
	})
	assert.Less(t, held, int64(2<<20))

	r := replayed(t, line("192.0.2.1", 0, "/")+"2015-05-17T10:05:03Z stderr P 192.0.2.1 - - [17\n")
	assert.Equal(t, 1, r.Skipped)
	assert.Contains(t, r.warnings(), "standard input:2: the log ends before the last piece")
}

func TestPiecesOfPiecesAreJoinedLayerByLayer(t *testing.T) {
	var log string
	for inner := range strings.Lines(inPieces(requestOfLength(200), 50)) {
		log += inPieces(strings.TrimSuffix(inner, "\n"), 30)
	}
	r := replayed(t, log)
	assert.Equal(t, []int{1, 0, 0}, []int{r.Requests, r.Skipped, r.Ignored})
}

func TestAnEndlessLineIsRefusedWithItsLikelyCause(t *testing.T) {
	for unit, cause := range map[string]string{
		"x": "line 2 has no end within 256 MiB", "\x00": `tr -d '\0'`, "x\r": `tr '\r' '\n'`, `[{}]`: "a JSON array",
	} {
		block := strings.Repeat(unit, 4<<10)
		endless := readerFunc(func(p []byte) (int, error) { return copy(p, block), nil })
		var stderr strings.Builder
		assert.Equal(t, 1, run(nil, io.MultiReader(strings.NewReader(line("192.0.2.1", 0, "/")), endless), io.Discard, &stderr))
		assert.Contains(t, stderr.String(), cause)
	}
}

func TestALineOfManySmallPartsTakesFewTimesItsSize(t *testing.T) {
	const parts = 100_000
	good := line("192.0.2.1", 0, "/")
	usual := allocatedBy(func() { replayed(t, good) })
	for _, text := range []string{
		`{"ts":1431857103,"remote_ip":"192.0.2.1","uri":[` + strings.Repeat("1,", parts) + "1]}",
		"#Fields: " + strings.Repeat("a ", parts),
	} {
		assert.Less(t, allocatedBy(func() { replayed(t, good+text) }), usual+20*uint64(len(text)), text[:20])
	}
}

func TestJSONThatIsNestedTooDeeplyIsUnreadable(t *testing.T) {
	r := replayed(t, `{"ts":1431857103,"remote_ip":"192.0.2.1"}`+"\n"+`{"a":`+strings.Repeat("[", 20_000)+strings.Repeat("]", 20_000)+"}")
	assert.Equal(t, 1, r.Skipped)
}
