// Package seeded makes property tests repeatable.
package seeded

import (
	"flag"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// flags guards rapid's flags, which are the only way to set its options.
var flags sync.Mutex

// Check is [rapid.Check] on the same cases in every run, unless -rapid.seed or
// -rapid.checks asks for others. Parallel tests take turns in it.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	flags.Lock()
	defer flags.Unlock()
	defer replaceDefault(t, "rapid.seed", "0", "1")()
	defer replaceDefault(t, "rapid.checks", "100", strconv.Itoa(checks))()
	defer replaceDefault(t, "rapid.nofailfile", "false", "true")() // the seed reproduces a failure
	rapid.Check(t, property)
}

func replaceDefault(t *testing.T, name, standard, ours string) (restore func()) {
	value := flag.Lookup(name).Value
	if value.String() != standard {
		return func() {}
	}
	require.NoError(t, value.Set(ours))
	return func() { require.NoError(t, value.Set(standard)) }
}
