package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
)

// A step whose caller has timed out can still run. If it takes InFlight permits, the caller
// cannot release them, since a refund needs the mark in the reply. They would stay taken for a
// whole lease, and one short freeze of the server could shut a busy key out for 15 s. So the
// store releases such permits itself when the late reply comes.

// abandon is called with the caller's step, if that may have run and the caller has no result.
func (op *operation) abandon(step *core.Step) {
	if slices.ContainsFunc(step.Charges, func(c core.Charge) bool { return c.InFlight }) {
		op.lateRefund = &core.Step{Limiter: step.Limiter, Key: strings.Clone(step.Key), Member: strings.Clone(step.Member)}
		op.releaseLatePermits()
	}
}

// releaseLatePermits is called when the reply has set op.result, and when the caller has set
// op.lateRefund. Those can come in either order, and only the second call does anything.
func (op *operation) releaseLatePermits() {
	if !op.oneIsSet.Swap(true) {
		return
	}
	for i, o := range op.result.Outcomes {
		if rule := op.Charges[i].Rule; rule.InFlight && o.Charged > 0 {
			op.lateRefund.Charges = append(op.lateRefund.Charges, core.Charge{Rule: rule, Cost: -o.Charged, Mark: o.Mark})
		}
	}
	if len(op.lateRefund.Charges) > 0 {
		go op.store.retryRefund(*op.lateRefund)
	}
}

// retryRefund keeps trying, since the breaker may still be open. It repeats only a refund that
// was not carried out, and only until the permits have expired anyway.
func (s *Store) retryRefund(refund core.Step) {
	const pause = 250 * time.Millisecond
	for expiresIn := refund.Charges[0].Period; expiresIn > 0; expiresIn -= pause {
		if _, err := s.Adjust(context.Background(), refund); !errors.Is(err, core.ErrUnavailable) || errors.Is(err, redis.ErrClosed) {
			return
		}
		time.Sleep(pause)
	}
}
