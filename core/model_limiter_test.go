package core_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/timeline"
)

// model is the rules of a decision, over the reference counters.
type model struct {
	counters map[[2]string]modelCounter // by key and limit name
	tickets  []*modelTicket
}

type modelTicket struct {
	key     string
	specs   []timeline.Spec
	charges map[string][]modelCharge
	settled *int64
}

func playModel(tl timeline.Timeline) []timeline.Answer {
	m := model{counters: map[[2]string]modelCounter{}}
	answers := make([]timeline.Answer, len(tl.Ops))
	for i, op := range tl.Ops {
		plan, now := tl.Plans[op.Plan], op.At.UnixMicro()
		switch op.Verb {
		case timeline.Reserve:
			answers[i] = m.reserve(plan, op.Key, now, op.Cost)
		case timeline.Settle:
			m.settle(m.tickets[op.Ticket], now, min(op.Cost, modelMaxUse))
		case timeline.Reset:
			for _, s := range plan {
				delete(m.counters, [2]string{op.Key, s.Name})
			}
		case timeline.Usage:
		}
		for _, s := range plan {
			answers[i].Usage = append(answers[i].Usage, m.get(op.Key, s, now).under(s).usage(s, now))
		}
	}
	return answers
}

func (m *model) get(key string, s timeline.Spec, now int64) modelCounter {
	return m.counters[[2]string{key, s.Name}].at(s, now)
}

func (m *model) put(key string, s timeline.Spec, c modelCounter) {
	m.counters[[2]string{key, s.Name}] = c
}

func (m *model) reserve(plan []timeline.Spec, key string, now, cost int64) timeline.Answer {
	ticket := &modelTicket{key: key, charges: map[string][]modelCharge{}}
	m.tickets = append(m.tickets, ticket)
	price := func(s timeline.Spec) int64 {
		if s.PerRequest {
			return 1
		}
		return cost
	}
	if slices.ContainsFunc(plan, func(s timeline.Spec) bool { return !s.Shadow && price(s) > s.Capacity }) {
		return timeline.Answer{TooHigh: true}
	}

	var d core.Decision
	waits := map[string]time.Duration{}
	for _, s := range plan {
		c := m.get(key, s, now)
		if isBucket(s) && (c.plan.N != s.N || c.plan.Capacity != s.Capacity) {
			c = c.under(s)
			m.put(key, s, c)
		}
		if price(s) <= s.Capacity {
			waits[s.Name] = c.wait(s, now, max(price(s), 1))
		}
		switch {
		case !s.Shadow:
			d.RetryAfter = max(d.RetryAfter, waits[s.Name])
		case waits[s.Name] > 0 || price(s) > s.Capacity:
			d.Shadowed = cmp.Or(d.Shadowed, s.Name)
			continue
		}
		ticket.specs = append(ticket.specs, s)
	}
	if d.Allowed = d.RetryAfter == 0; !d.Allowed {
		ticket.specs = nil
	}
	for _, s := range ticket.specs {
		if s.Kind == core.KindLeaky && !s.Shadow {
			d.Delay = span(ceil(refillTime(s, m.get(key, s, now).level)))
		}
		m.charge(ticket, s, now, price(s))
	}

	var binding []core.Usage
	for _, s := range plan {
		if !s.Shadow && waits[s.Name] == d.RetryAfter {
			binding = append(binding, m.get(key, s, now).usage(s, now))
		}
	}
	if len(binding) > 0 {
		u := slices.MinFunc(binding, func(a, b core.Usage) int {
			return cmp.Or(cmp.Compare(a.Remaining, b.Remaining), cmp.Compare(b.ResetAfter, a.ResetAfter))
		})
		d.Name, d.Limit, d.Remaining, d.ResetAfter = u.Name, u.Limit, u.Remaining, u.ResetAfter
	}
	return timeline.Answer{Decision: d}
}

func (m *model) charge(t *modelTicket, s timeline.Spec, now, units int64) {
	if units <= 0 {
		return
	}
	c, charge := m.get(t.key, s, now).charge(s, now, units)
	m.put(t.key, s, c)
	if charge.units > 0 {
		t.charges[s.Name] = append(t.charges[s.Name], charge)
	}
}

func (m *model) settle(t *modelTicket, now, cost int64) {
	if t.settled != nil && *t.settled == cost {
		return
	}
	t.settled = &cost
	for _, s := range t.specs {
		owed := cost
		if s.PerRequest {
			owed = min(cost, 1)
		}
		for _, c := range t.charges[s.Name] {
			owed -= c.units
		}
		for i := range slices.Backward(t.charges[s.Name]) {
			if c := &t.charges[s.Name][i]; owed < 0 && c.units > 0 {
				units := min(-owed, c.units)
				m.put(t.key, s, m.counters[[2]string{t.key, s.Name}].refund(s, now, units, c))
				c.units, owed = c.units-units, owed+units
			}
		}
		m.charge(t, s, now, owed)
	}
}
