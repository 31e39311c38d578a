package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDocsAreCurrent(t *testing.T) {
	for name, want := range files() {
		got, err := os.ReadFile("../../docs/" + name)
		require.NoError(t, err)
		require.Equal(t, want, string(got), "run make figures")
	}
}
