package core_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestConfigLoggerIsToldOfAnOutageOnceAtEachEnd(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		throughEveryMethod(t, func(t *testing.T, ask decider) {
			var log bytes.Buffer
			store, logger := newFaultyStore(), slog.New(slog.NewTextHandler(&log, nil))
			l := core.MustNew(core.Config{Name: "api", Store: store, OnStoreError: mode, Logger: logger, Limits: hourlyLimits(1)})
			plan, err := l.Plan(hourlyLimits(2)...)
			require.NoError(t, err)
			traffic := func() {
				_, _ = ask(t.Context(), plan, "secret", 1)
				_, _ = l.Admit(t.Context(), "secret", 1, core.AdmitOptions{Logger: logger})
				_, _ = ask(t.Context(), l, "secret", 1)
			}
			store.fail(io.EOF)
			traffic()
			store.heal()
			traffic()
			assert.Regexp(t, `^.*ERROR .*unavailable.* limiter=api .*EOF.*\n.*INFO .*recovered.*\n$`, log.String())
			assert.NotContains(t, log.String(), "secret")
		})
	})
}

func TestAdmitLogsAnOutageOnceAtEachEnd(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		l, store := failingOver(mode, 1, hourlyLimits(1)...)
		plan, err := l.Plan(hourlyLimits(2)...)
		require.NoError(t, err)
		var log bytes.Buffer
		opts := core.AdmitOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))}
		traffic := func(ctx context.Context) (logged string) {
			log.Reset()
			_, _ = l.Allow(ctx, "secret") // tells another logger, and must not use up the message
			var wg sync.WaitGroup
			for _, limiter := range []*core.Limiter{l, plan, l, plan} {
				wg.Go(func() { _, _ = limiter.Admit(ctx, "secret", 1, opts) })
			}
			wg.Wait()
			assert.LessOrEqual(t, strings.Count(log.String(), "\n"), 1)
			assert.NotContains(t, log.String(), "secret")
			return log.String()
		}

		assert.Empty(t, traffic(t.Context()))
		assert.Empty(t, traffic(cancelledContext(t)), "a client that left is no outage")
		for range 2 {
			store.fail(io.EOF)
			assert.Regexp(t, fmt.Sprintf("ERROR .*unavailable.* limiter=api mode=%s error=.*EOF", mode), traffic(t.Context()))
			assert.Empty(t, traffic(t.Context()))

			store.heal()
			store.impaired.Store(true)
			assert.Empty(t, traffic(t.Context()), "one working node does not end an outage")
			store.impaired.Store(false)
			assert.Regexp(t, "INFO .*recovered.* limiter=api", traffic(t.Context()))
			assert.Empty(t, traffic(t.Context()))
		}
	})
}
