package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testredis"
)

// The tour runs in real time, so only what a busy machine cannot change is checked.
func TestEveryServerPassesSomeAndRefusesSome(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tour(&out))
	row := regexp.MustCompile(`(?m)^  (net/http|Gin|Echo|Fiber) +([.\d] ){20} +[1-9]\d* +\d+ +[1-9]\d*$`)
	assert.Len(t, row.FindAllString(out.String(), -1), 16, out.String())
	assert.Regexp(t, `(?m)^Rate limit  ([.1] ){15}(\. ){5} +\d+ of 20$`, out.String(), "even after the recovery, nobody is answered")
	assert.Regexp(t, `(?m)^Gate        ([.1] ){15,19}1 ([.1] )* +\d+ of 20$`, out.String(), "but behind a gate, the light client is")
	assert.Regexp(t, `(?m)^  its slots \d +(\d+ +)*([3-9]|\d\d+) `, out.String(), "which has grown")
	if _, err := testredis.Program(); err == nil {
		assert.Regexp(t, `(?m)^It is cut off.* 600 +600 +1\d\d\nIt is back.* 0 +0 +7\d\d$`, out.String(), "the outage's use reaches Redis")
	}
}
