package model

import (
	"errors"
	"math"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// A player's clock stays this close to the start, so that even the end of a
// saturated debt is below 2^53 microseconds.
const (
	maxBehind = 15 * maxPeriod
	maxAhead  = 105 * maxPeriod
)

// NewStore returns an empty store on the clock now.
type NewStore func(now func() time.Time) core.Store

// Answer is what came of an [Op].
type Answer struct {
	Op            Op            // without its anchor, and with the Key and Member that it reached
	At            int64         // the clock afterwards, in Unix microseconds
	Decision      core.Decision // Allow and Reserve
	TooHigh       bool          // they returned core.ErrCostTooHigh
	Before, After []core.Usage  // of the op's plan and key; none for Move
}

// Play runs a timeline on a new store. An error of the store fails t.
func Play(t *rapid.T, tl Timeline, newStore NewStore) []Answer {
	p := NewPlayer(t, tl, newStore)
	answers := make([]Answer, len(tl.Ops))
	for i, op := range tl.Ops {
		answers[i] = p.Do(op)
	}
	return answers
}

// Player is [Play] one op at a time, for tests that add ops of their own.
type Player struct {
	t       *rapid.T
	start   time.Time
	clock   *testclock.Clock
	plans   []*core.Limiter
	tickets []reservation // of admitted requests
	last    core.Decision
}

type reservation struct {
	*core.Ticket
	estimate int64
}

// NewPlayer returns a player at the start of tl.
func NewPlayer(t *rapid.T, tl Timeline, newStore NewStore) *Player {
	p := &Player{t: t, start: tl.Start, clock: testclock.New(tl.Start)}
	base, err := core.New(core.Config{
		Name: "model", Limits: limits(tl.Plans[0]), Store: newStore(p.clock.Now), OnStoreError: core.FailClosed,
	})
	require.NoError(t, err)
	for _, plan := range tl.Plans {
		l, err := base.Plan(limits(plan)...)
		require.NoError(t, err)
		p.plans = append(p.plans, l)
	}
	return p
}

// Do carries out op. A Settle with no ticket to settle becomes a Usage.
func (p *Player) Do(op Op) Answer {
	a := Answer{Op: op}
	if op.Verb == Move {
		p.move(&a.Op)
	} else {
		p.call(&a)
	}
	a.Op.From, a.At = "", p.clock.Now().UnixMicro()
	return a
}

func (p *Player) move(op *Op) {
	switch op.From {
	case RetryAfter:
		op.By = max(op.By+p.last.RetryAfter, 0)
	case ResetAfter:
		op.By = max(op.By+p.last.ResetAfter, 0)
	}
	elapsed := p.clock.Now().Sub(p.start)
	op.By = min(max(op.By, -maxBehind-elapsed), maxAhead-elapsed)
	p.clock.Advance(op.By)
}

func (p *Player) call(a *Answer) {
	op, l, ctx := &a.Op, p.plans[a.Op.Plan], p.t.Context()
	var ticket reservation
	if op.Verb == Settle && len(p.tickets) == 0 {
		op.Verb = Usage
	} else if op.Verb == Settle {
		op.Ticket %= len(p.tickets)
		ticket = p.tickets[len(p.tickets)-1-op.Ticket]
		op.Key, op.Member = ticket.Key(), ticket.Member()
	}
	if op.Member != "" {
		l = l.Member(op.Member)
	}
	a.Before = p.usage(l, op.Key)
	switch op.From {
	case Remaining:
		op.Cost = max(op.Cost+fewest(a.Before), 0)
	case Estimate:
		op.Cost = max(op.Cost+min(ticket.estimate, maxUse), 0)
	}

	var err error
	switch op.Verb {
	case Allow:
		a.Decision, err = l.AllowN(ctx, op.Key, op.Cost)
		p.last = a.Decision
	case Reserve:
		ticket.Ticket, err = l.Reserve(ctx, op.Key, op.Cost)
		a.Decision, p.last = ticket.Decision(), ticket.Decision()
		if a.Decision.Allowed {
			p.tickets = append(p.tickets, reservation{ticket.Ticket, op.Cost})
		}
	case Settle:
		err = ticket.Settle(ctx, op.Cost)
	case Reset:
		err = l.Reset(ctx, op.Key)
	case Block:
		err = l.Block(ctx, op.Key, op.By)
	}
	if a.TooHigh = errors.Is(err, core.ErrCostTooHigh); !a.TooHigh {
		require.NoError(p.t, err, "%+v", *op)
	}
	a.After = p.usage(l, op.Key)
	if op.Verb == Reserve && !a.TooHigh {
		require.Equal(p.t, a.After, ticket.Usage(), "the ticket's usage after %+v", *op)
	}
}

func (p *Player) usage(l *core.Limiter, key string) []core.Usage {
	usage, err := l.Usage(p.t.Context(), key)
	require.NoError(p.t, err)
	return usage
}

func fewest(usage []core.Usage) int64 {
	left := int64(math.MaxInt64)
	for _, u := range usage {
		left = min(left, u.Remaining)
	}
	return left
}
