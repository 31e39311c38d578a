package recipes

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryGoBlockInTheManualIsCompiled(t *testing.T) {
	sources := compiledSources(t)
	pages, err := filepath.Glob("../../docs/recipes/*.md")
	require.NoError(t, err)
	chapters, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	goBlock := regexp.MustCompile("(?s)\n```go\n(.*?\n)```\n")
	for _, page := range slices.Concat(pages, chapters, []string{"../../README.md"}) {
		// The README's lines for each framework are compiled by scripts/check-install.sh.
		text := regexp.MustCompile("(?s)^# Sluice\n.*?\n## ").ReplaceAllString(unindented(t, page), "")
		blocks := goBlock.FindAllStringSubmatch(text, -1)
		assert.Len(t, blocks, strings.Count(text, "```go"), "%s has a Go block that this test cannot read", page)
		for _, block := range blocks {
			found := slices.ContainsFunc(sources, func(source string) bool { return quotes(block[1], source) })
			assert.True(t, found, "%s: no compiled file under examples has these lines:\n%s", page, block[1])
		}
	}
}

func TestQuotes(t *testing.T) {
	for block, want := range map[string]bool{
		"a\nb\n": true, "a\n// ...\nd\n": true, "// ...\nb\nc c\n// ...\n": true,
		"a\nd\n": false, "c\n": false, "d\n// ...\na\n": false, "a\n// ...\na\n": false,
	} {
		assert.Equal(t, want, quotes(block, "a\nb\nc c\nd\n"), "%q", block)
	}
}

// quotes reports whether source has the block's lines, whole and in order. A line
// "// ..." in the block stands for any number of lines.
func quotes(block, source string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta("\n"+block), regexp.QuoteMeta("\n// ...\n"), `\n(?:.*\n)*`)
	return regexp.MustCompile(pattern).MatchString("\n" + source)
}

// compiledSources returns the Go files under examples that the go command would build.
func compiledSources(t *testing.T) (sources []string) {
	require.NoError(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && path != ".." && (name == "testdata" || name[0] == '_' || name[0] == '.') {
			return fs.SkipDir
		}
		built, err := build.Default.MatchFile(filepath.Dir(path), name)
		if built && filepath.Ext(name) == ".go" {
			sources = append(sources, unindented(t, path))
		}
		return err
	}))
	return sources
}

func unindented(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var text strings.Builder
	for line := range strings.Lines(string(data)) {
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	return text.String()
}
