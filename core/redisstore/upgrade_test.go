package redisstore_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// buildWithRelease1 compiles testdata/replica against release 1.
func buildWithRelease1(t *testing.T) string {
	dir := t.TempDir()
	if err := exec.Command("git", "cat-file", "-e", release1).Run(); err != nil {
		t.Skip("this needs a clone that has release 1 in its history")
	}
	source, err := os.ReadFile("testdata/replica/main.go")
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "replica"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "replica", "main.go"), source, 0o600))
	const script = `git -C ../.. archive "$1" go.mod go.sum core internal/sleep | tar -x -C "$2" && cd "$2" && go build -o old ./replica`
	out, err := exec.Command("sh", "-c", script, "sh", release1, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return filepath.Join(dir, "old")
}

const release1 = "6b792d5"

func TestTakesTurnsWithRelease1(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	old := exec.CommandContext(t.Context(), buildWithRelease1(t), server.Addr)
	ask, err := old.StdinPipe()
	require.NoError(t, err)
	stdout, err := old.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, old.Start())
	t.Cleanup(func() { _ = old.Wait() }) // killed with the context
	answers := bufio.NewScanner(stdout)

	store, clock := clocked(server.Client(t))
	current := strict(store, everyKind()...)
	alone := strict(core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}), everyKind()...)
	runs := 0
	seeded.Check(t, 30, func(t *rapid.T) {
		runs++
		key := fmt.Sprint(runs)
		for range 30 {
			clock.Advance(time.Duration(rapid.Int64Range(0, 90e6).Draw(t, "µs later")) * time.Microsecond)
			estimate, cost := rapid.Int64Range(0, 3).Draw(t, "estimate"), rapid.Int64Range(0, 3).Draw(t, "cost")
			decide := func(l *core.Limiter) string {
				ticket, err := l.Reserve(t.Context(), key, estimate)
				require.NoError(t, err)
				require.NoError(t, ticket.Settle(t.Context(), cost))
				d := ticket.Decision()
				return fmt.Sprint(d.Allowed, d.Delay, d.RetryAfter, d.Name, d.Remaining, d.ResetAfter)
			}
			if want := decide(alone); rapid.Bool().Draw(t, "on release 1") {
				_, err := fmt.Fprintln(ask, clock.Now().UnixMicro(), key, estimate, cost)
				require.NoError(t, err)
				require.True(t, answers.Scan())
				require.Equal(t, want, answers.Text())
			} else {
				require.Equal(t, want, decide(current))
			}
		}
	})
}
