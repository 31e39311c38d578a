package main

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/testproc"
)

func TestServerAdmitsWhatItSays(t *testing.T) { testproc.CheckExample(t, ".") }
