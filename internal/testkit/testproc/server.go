// Package testproc runs this module's example servers as real processes.
package testproc

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Build compiles a main package, and returns the program's path.
func Build(t *testing.T, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "server.exe")
	out, err := exec.Command("go", "build", "-o", program, pkg).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// Serve runs program on a free loopback port until the test ends, and returns
// the URL that it logs.
func Serve(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, append(args, "-addr", "127.0.0.1:0")...)
	logs, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // killed with the context

	var seen []string
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), "listening on "); ok {
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return url
		}
		seen = append(seen, lines.Text())
	}
	require.FailNow(t, "the server ended before it listened", "%s", seen)
	return ""
}
