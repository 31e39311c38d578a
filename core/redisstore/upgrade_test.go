package redisstore_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// lastRelease returns the newest commit that a heading of the changelog names.
func lastRelease(t *testing.T) string {
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	require.NoError(t, err)
	heading := regexp.MustCompile(`(?m)^## Release \d+ \((\w+)\)`).FindSubmatch(changelog)
	require.NotNil(t, heading)
	return string(heading[1])
}

// buildWithRelease compiles testdata/replica against an earlier release. It is built as this
// test was, on the same go-redis, so that only Sluice's own packages have to be compiled.
func buildWithRelease(t *testing.T, commit string) string {
	dir := t.TempDir()
	if err := exec.Command("git", "cat-file", "-e", commit).Run(); err != nil {
		t.Skip("this needs a clone that has the release in its history")
	}
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	const script = `git -C ../.. archive "$1" core internal | tar -x -C "$2" && cp -R ../../go.mod ../../go.sum testdata/replica "$2" &&
		cd "$2" && go build -race="$3" -gcflags="./...=-N -l" -ldflags="-s -w" -o old ./replica`
	out, err := exec.Command("sh", "-c", script, "sh", commit, dir, strconv.FormatBool(race)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return filepath.Join(dir, "old")
}

// In a rolling upgrade, replicas of the last release and of this one count on the same counters.
func TestRollingUpgradeFromTheLastRelease(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	old := exec.CommandContext(t.Context(), buildWithRelease(t, lastRelease(t)), server.Addr)
	ask, err := old.StdinPipe()
	require.NoError(t, err)
	stdout, err := old.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, old.Start())
	t.Cleanup(func() { _ = old.Wait() }) // killed with the context
	answers := bufio.NewScanner(stdout)

	store, clock := clocked(server.Client(t))
	memory := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
	runs := 0
	seeded.Check(t, 30, func(t *rapid.T) {
		runs++
		key, limits := fmt.Sprint(runs), append(everyKind(), core.Weekly(12, nil), core.FixedWindow(3, time.Minute).PerMember().WithBan(2*time.Minute))
		for range 30 {
			clock.Advance(time.Duration(rapid.Int64Range(0, 90e6).Draw(t, "µs later")) * time.Microsecond)
			estimate, cost := rapid.Int64Range(0, 3).Draw(t, "estimate"), rapid.Int64Range(0, 3).Draw(t, "cost")
			member := rapid.SampledFrom([]string{"ada", "bob"}).Draw(t, "member")
			decide := func(store core.Store) string {
				ticket, err := strict(store, limits...).Member(member).Reserve(t.Context(), key, estimate)
				require.NoError(t, err)
				require.NoError(t, ticket.Settle(t.Context(), cost))
				d := ticket.Decision()
				return fmt.Sprint(d.Allowed, d.Blocked, d.Delay, d.RetryAfter, d.Name, d.Remaining, d.ResetAfter)
			}
			if rapid.Bool().Draw(t, "on the old release") {
				_, err := fmt.Fprintln(ask, clock.Now().UnixMicro(), key, member, estimate, cost)
				require.NoError(t, err)
				require.True(t, answers.Scan())
				require.Equal(t, decide(memory), answers.Text())
			} else {
				require.Equal(t, decide(memory), decide(store))
			}
		}
	})
}
