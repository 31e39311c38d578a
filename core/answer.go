package core

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// answer is what a step came to, in the one form that a limiter reads. The memory
// store writes it directly, and any other store's [Result] is converted to it.
type answer struct {
	at       int64 // the store's clock, in Unix microseconds
	blocks   algorithm.Blocks
	outcomes []memory.Outcome // one for each rule
}

// read converts a result. a.outcomes must have the right length already.
func (a *answer) read(result *Result) {
	a.at, a.blocks = result.Now.UnixMicro(), algorithm.Blocks{Key: result.KeyBlock, Member: result.MemberBlock}
	for i, o := range result.Outcomes {
		a.outcomes[i] = memory.Outcome{
			Outcome: algorithm.Outcome{Wait: o.Wait, Charged: o.Charged, Used: o.Used, ResetAfter: o.ResetAfter},
			Delay:   o.Delay, NextAfter: o.NextAfter, Mark: algorithm.Mark(o.Mark),
		}
	}
}

// step names the limiter's counters for key, each with a cost of 0.
func (l *Limiter) step(key string) Step {
	charges := make([]Charge, len(l.plan.rules))
	for i := range charges {
		charges[i].Rule = l.plan.rules[i].Rule
	}
	return Step{Limiter: l.family.name, Key: key, Member: l.member, Charges: charges}
}

// run calls one of a store's methods, and checks that each charge has an outcome.
func run(ctx context.Context, method func(context.Context, Step) (Result, error), step Step) (Result, error) {
	result, err := method(ctx, step)
	if err == nil && len(result.Outcomes) != len(step.Charges) {
		err = fmt.Errorf("the store gave %d outcomes for %d counters", len(result.Outcomes), len(step.Charges))
	}
	return result, err
}
