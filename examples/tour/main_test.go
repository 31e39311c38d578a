package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tour runs in real time, so only what a busy machine cannot change is checked.
func TestEveryServerPassesSomeAndRefusesSome(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tour(&out))
	row := regexp.MustCompile(`(?m)^  (net/http|Gin|Echo|Fiber) +([.\d] ){20} +[1-9]\d* +\d+ +[1-9]\d*$`)
	assert.Len(t, row.FindAllString(out.String(), -1), 16, out.String())
	assert.Regexp(t, `(?m)^Rate limit  ([.1] ){19}\. +\d+ of 20\nGate        ([.1] ){20} +[1-9]\d* of 20$`, out.String())
}
