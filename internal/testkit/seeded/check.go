// Package seeded makes property tests repeatable.
package seeded

import (
	"flag"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Check is [rapid.Check] on the same cases in every run, unless -rapid.seed or
// -rapid.checks asks for others. It sets those flags, so t must not be parallel.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	replaceDefault(t, "rapid.seed", "0", "1")
	replaceDefault(t, "rapid.checks", "100", strconv.Itoa(checks))
	replaceDefault(t, "rapid.nofailfile", "false", "true") // the seed reproduces a failure
	rapid.Check(t, property)
}

func replaceDefault(t *testing.T, name, standard, ours string) {
	if value := flag.Lookup(name).Value; value.String() == standard {
		require.NoError(t, value.Set(ours))
		t.Cleanup(func() { require.NoError(t, value.Set(standard)) })
	}
}
