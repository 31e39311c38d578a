package manual

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These claims have an exception that would cost a reader money, so it must stand wherever they do.
func TestNoClaimStandsWithoutItsException(t *testing.T) {
	texts := readAll(t, ".md")
	maps.Copy(texts, readAll(t, "core/outage.go"))
	passages := regexp.MustCompile(`\n\n|\n[-|] |\n\t\w`) // paragraphs, items, rows, and the comments of constants
	for claim, exception := range map[string]string{
		`(?i)(change of \[?plan|changes plan).*(forgives nothing|keeps)`: "period",
		`(?i)FailOpen\W+(admits|everything is admitted)`:                 "flood",
	} {
		found := false
		for name, text := range texts {
			for _, passage := range passages.Split(text, -1) {
				if regexp.MustCompile(claim).MatchString(strings.Join(strings.Fields(passage), " ")) {
					found = true
					assert.Contains(t, passage, exception, name)
				}
			}
		}
		assert.True(t, found, "nothing matches %s any more", claim)
	}
}
