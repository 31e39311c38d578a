package examples_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/testproc"
)

func TestServersAdmitWhatTheySay(t *testing.T) {
	for _, framework := range []string{"nethttp", "gin", "echo", "fiber"} {
		t.Run(framework, func(t *testing.T) { testproc.CheckExample(t, "./"+framework) })
	}
}
