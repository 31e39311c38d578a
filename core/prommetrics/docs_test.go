package prommetrics_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
)

// codeBlocks returns the blocks of docs/metrics.md that are in that language.
func codeBlocks(t *testing.T, language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// promtool runs Prometheus's own checker in a directory that holds rules.yml.
func promtool(t *testing.T, rules string, args ...string) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("SLUICE_NEEDS_PROMTOOL") == "" {
		t.Skip("this needs promtool, which make alerts installs")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Dir = t.TempDir()
	require.NoError(t, os.CopyFS(cmd.Dir, os.DirFS("testdata")))
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "rules.yml"), []byte(rules), 0o600))
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestDocsQueriesParse(t *testing.T) {
	rules := "groups:\n- name: docs\n  rules:\n"
	for _, block := range codeBlocks(t, "promql") {
		for i, query := range strings.Split(block, "\n\n") {
			rules += fmt.Sprintf("  - record: query%d\n    expr: %q\n", i, query)
		}
	}
	promtool(t, rules, "check", "rules", "rules.yml")
}

func TestDocsAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, codeBlocks(t, "yaml")[0], "test", "rules", "alerts.yml")
}

func TestDocsNameOnlyMetricsThatExist(t *testing.T) {
	metrics := prommetrics.New()
	metrics.Watch("main", core.NewMemoryStore(core.MemoryConfig{}))
	metrics.WatchGate("main", core.MustNewGate(core.GateConfig{Slots: 1}))
	store := struct{ core.Store }{core.NewMemoryStore(core.MemoryConfig{})} // Unlike memory itself, it gets a fallback.
	_, _ = core.MustNew(core.Config{Name: "api", Store: store, Observe: metrics.Observe, Limits: []core.Limit{core.LeakyBucket(1, time.Second)}}).Allow(t.Context(), "a")
	page, docs := scrape(metrics), strings.Join(append(codeBlocks(t, "promql"), codeBlocks(t, "yaml")...), "")
	for _, name := range regexp.MustCompile(`sluice_\w+`).FindAllString(docs, -1) {
		assert.Contains(t, page, "\n"+name+"{")
	}
}
