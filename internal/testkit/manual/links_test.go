// Package manual holds the README and docs/ to the code and to each other.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func project() fs.FS { return os.DirFS("../../..") }

// readAll returns the text of the project's files whose names end in suffix, by path.
func readAll(t *testing.T, suffix string) map[string]string {
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(project(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(name, suffix) {
			var data []byte
			data, err = fs.ReadFile(project(), name)
			texts[name] = string(data)
		}
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, links := readAll(t, ".md"), regexp.MustCompile(`\]\(([^:)#\s]*)(?:#([^)\s]+))?\)`)
	for name, page := range pages {
		for _, link := range links.FindAllStringSubmatch(page, -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			if _, err := fs.Stat(project(), target); assert.NoError(t, err, name) && anchor != "" {
				assert.Contains(t, anchors(pages[target]), anchor, "%s links to %s", name, target)
			}
		}
	}
}
