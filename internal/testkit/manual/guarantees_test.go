package manual

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachPromiseNamesTestsThatExist(t *testing.T) {
	code := strings.Join(slices.Collect(maps.Values(readAll(t, ".go"))), "\n")
	page := readAll(t, "docs/guarantees.md")["docs/guarantees.md"]
	_, table, _ := strings.Cut(page, "| Promise | Test |\n|---|---|\n")
	table, _, found := strings.Cut(table, "\n\n")
	require.True(t, found)

	cited := regexp.MustCompile("`Test\\w+`").FindAllString(page, -1)
	for row := range strings.Lines(table) {
		_, tests, _ := strings.Cut(row, " | ")
		names := regexp.MustCompile("`[^`]+`").FindAllString(tests, -1)
		assert.NotEmpty(t, names, "this promise has no test: %s", row)
		cited = append(cited, names...)
	}
	for _, name := range cited {
		name = strings.Trim(name, "`")
		exists := strings.Contains(code, "func "+name+"(") || strings.Contains(code, `"`+name+`", func(`)
		assert.True(t, exists, "no test is named %q", name)
	}
}
