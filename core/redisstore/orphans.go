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

// A step whose caller has timed out can still run. If it takes InFlight places, the caller cannot
// give them back, since a refund needs the mark in the reply. They would stay taken for a whole lease,
// and one short freeze of the server could shut a busy key out for 15 s. So the store gives such
// orphans back when their reply comes.

// abandon is called with the caller's step, if that may have run and the caller has no result.
func (q *question) abandon(step *core.Step) {
	if slices.ContainsFunc(step.Charges, func(c core.Charge) bool { return c.InFlight }) {
		q.orphaned = &core.Step{Limiter: step.Limiter, Key: strings.Clone(step.Key), Member: strings.Clone(step.Member)}
		q.freeOrphans()
	}
}

// freeOrphans is called when the reply has set q.result, and when the caller has set q.orphaned.
// Those can come in either order, and only the second call does anything.
func (q *question) freeOrphans() {
	if !q.oneIsSet.Swap(true) {
		return
	}
	for i, o := range q.result.Outcomes {
		if rule := q.Charges[i].Rule; rule.InFlight && o.Charged > 0 {
			q.orphaned.Charges = append(q.orphaned.Charges, core.Charge{Rule: rule, Cost: -o.Charged, Mark: o.Mark})
		}
	}
	if len(q.orphaned.Charges) > 0 {
		go q.store.giveBack(*q.orphaned)
	}
}

// giveBack may meet a breaker that is still open. It repeats only what was not carried out,
// and only until the places have lapsed anyway.
func (s *Store) giveBack(refund core.Step) {
	const pause = 250 * time.Millisecond
	for lapseIn := refund.Charges[0].Period; lapseIn > 0; lapseIn -= pause {
		if _, err := s.Adjust(context.Background(), refund); !errors.Is(err, core.ErrUnavailable) || errors.Is(err, redis.ErrClosed) {
			return
		}
		time.Sleep(pause)
	}
}
