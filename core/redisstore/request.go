package redisstore

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

// verb is what a step is for.
type verb byte

const (
	take verb = iota + 1
	adjust
	peek
	reset
	block
)

// lastYear leaves room for the longest debt below 2^53 microseconds.
const lastYear = 2149

// request is a step that has been checked. Its key, member and charges are still its caller's.
type request struct {
	core.Step
	verb    verb
	id      clients.ID
	named   bool             // its member is not ""
	rates   []algorithm.Rate // one for each charge
	arrived time.Time
	now     int64 // Config.Now in Unix microseconds, or -1 if the server's clock counts
}

func (s *Store) newRequest(v verb, step *core.Step) (request, error) {
	req := request{
		Step: *step, verb: v, id: s.clients.Identify(step), named: step.Member != "", arrived: time.Now(), now: -1,
		rates: make([]algorithm.Rate, len(step.Charges)),
	}
	if s.now != nil {
		t := s.now()
		if req.now = t.UnixMicro(); req.now < 0 || t.Year() > lastYear {
			return req, notRun(fmt.Errorf("redisstore.Config.Now gave %v, but must be from 1970 to %d", t, lastYear))
		}
	}
	if n := len(step.Charges); n == 0 && v != block || n > math.MaxUint8 {
		return req, notRun(fmt.Errorf("the step names %d counters", n))
	}
	if v == peek || v == reset { // These ignore costs.
		req.Charges = slices.Clone(step.Charges)
		for i := range req.Charges {
			req.Charges[i].Cost = 0
		}
	}
	for i := range req.Charges {
		charge := &req.Charges[i]
		calendar := algorithm.Calendar{Zone: charge.Location, From: charge.From}
		req.rates[i] = algorithm.NewRate(algorithm.Kind(charge.Kind), charge.N, charge.Capacity, charge.Period, calendar)
		if err := req.rates[i].Check(); err != nil {
			return req, notRun(fmt.Errorf("rule %.80q: %w", charge.Name, err))
		}
		if charge.Cost > algorithm.MaxUsed || charge.Cost < -algorithm.MaxUsed || charge.Cost < 0 && v == take {
			return req, notRun(fmt.Errorf("rule %.80q: a cost of %d is out of range", charge.Name, charge.Cost))
		}
	}
	return req, nil
}

// notRun marks the error of a step that certainly changed nothing.
func notRun(err error) error {
	if errors.Is(err, core.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", core.ErrUnavailable, err)
}
