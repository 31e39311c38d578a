package timeline

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testclock"
)

// Answer is what an Op returned, and where its key stood afterwards.
type Answer struct {
	Decision core.Decision
	TooHigh  bool
	Usage    []core.Usage
}

// Play makes the timeline's calls on store, whose clock is clock, under the
// given limiter name.
func (tl Timeline) Play(t require.TestingT, name string, store core.Store, clock *testclock.Clock) []Answer {
	ctx := context.Background()
	var plans []*core.Limiter
	for _, plan := range tl.Plans {
		cfg := core.Config{Name: name, Store: store, OnStoreError: core.FailClosed}
		for _, s := range plan {
			cfg.Limits = append(cfg.Limits, s.Limit())
		}
		plans = append(plans, core.MustNew(cfg))
	}
	var tickets []*core.Ticket
	answers := make([]Answer, len(tl.Ops))
	for i, op := range tl.Ops {
		clock.Set(op.At)
		l, a := plans[op.Plan], &answers[i]
		switch op.Verb {
		case Reserve:
			ticket, err := l.Reserve(ctx, op.Key, op.Cost)
			if a.TooHigh = errors.Is(err, core.ErrCostTooHigh); !a.TooHigh {
				require.NoError(t, err)
			}
			a.Decision, tickets = ticket.Decision(), append(tickets, ticket)
		case Settle:
			if ticket := tickets[op.Ticket]; ticket != nil {
				require.NoError(t, ticket.Settle(ctx, op.Cost))
			}
		case Reset:
			require.NoError(t, l.Reset(ctx, op.Key))
		case Usage:
		}
		var err error
		a.Usage, err = l.Usage(ctx, op.Key)
		require.NoError(t, err)
	}
	return answers
}

// RequireSame fails at the first Op whose answers differ.
func (tl Timeline) RequireSame(t require.TestingT, want, got []Answer) {
	for i, op := range tl.Ops {
		require.Equal(t, want[i], got[i], "op %d of %+v on %+v", i, tl.Ops[:i+1], tl.Plans[op.Plan])
	}
}
