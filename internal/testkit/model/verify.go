package model

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// errOpen ends a verification early: from here on, no one answer is right.
var errOpen = errors.New("the rules leave the result open")

// Verify returns an error for the first of a timeline's answers that is wrong.
// Rarely the rules leave a counter's state open; it judges nothing after that.
func Verify(tl Timeline, answers []Answer) error {
	m := model{counters: map[identity]counter{}, blocks: map[owner]int64{}}
	for i, a := range answers {
		if a.Op.Verb == Move {
			continue
		}
		m.plan, m.key, m.member, m.now = tl.Plans[a.Op.Plan], a.Op.Key, a.Op.Member, a.At
		switch err := m.verify(a); {
		case errors.Is(err, errOpen):
			return nil
		case err != nil:
			return fmt.Errorf("op %d: %w\n%+v", i, err, a)
		}
	}
	return nil
}

type model struct {
	counters map[identity]counter
	blocks   map[owner]int64 // when each ends
	tickets  []*ticket

	// The op at hand.
	plan        []Spec
	key, member string
	now         int64
}

type identity struct {
	owner
	name   string
	kind   core.Kind
	period int64
}

func (m *model) counter(s Spec) counter {
	id := identity{m.owner(s.PerMember), s.Name, s.Kind, s.period()}
	if m.counters[id] == nil {
		m.counters[id] = newCounter(s.Kind)
	}
	return m.counters[id]
}

func (m *model) verify(a Answer) error {
	err := m.verifyUsage(a.Before)
	if err != nil {
		return fmt.Errorf("before it, %w", err)
	}
	switch a.Op.Verb {
	case Allow, Reserve:
		err = m.decide(a)
	case Settle:
		err = m.tickets[len(m.tickets)-1-a.Op.Ticket].settle(m.now, a.Op.Cost)
	case Reset:
		m.reset()
	case Block:
		m.block(m.member != "", a.Op.By)
	}
	if err != nil {
		return err
	}
	if err := m.verifyUsage(a.After); err != nil {
		return fmt.Errorf("after it, %w", err)
	}
	return nil
}

func (m *model) verifyUsage(usage []core.Usage) error {
	if len(usage) != len(m.plan) {
		return fmt.Errorf("there are %d usages for %d limits", len(usage), len(m.plan))
	}
	for i, s := range m.plan {
		u, c := usage[i], m.counter(s)
		if u.Name != s.Name || u.Limit != s.capacity() || u.Shadow != s.Shadow {
			return fmt.Errorf("usage %d must describe %q, of capacity %d", i, s.Limit(), s.capacity())
		}
		if want := m.blockedFor(); u.BlockedFor != want {
			return fmt.Errorf("%q must be blocked for %v", s.Name, want)
		}
		if want := c.inUse(s, m.now); !want.has(u.Used) {
			return fmt.Errorf("%q must have %v used", s.Name, want)
		}
		if want := c.left(s, m.now); !want.has(u.Remaining) {
			return fmt.Errorf("%q must have %v remaining", s.Name, want)
		}
		if want := c.wait(s, m.now, s.capacity()); !lasts(u.ResetAfter, want) {
			return fmt.Errorf("%q must reset after %v µs", s.Name, want)
		}
	}
	return nil
}

func lasts(d time.Duration, want span) bool {
	return d%time.Microsecond == 0 && want.has(d.Microseconds())
}

// decide checks a decision, and charges for it. Where the promise leaves a
// choice it follows the usage before, which has been checked already.
func (m *model) decide(a Answer) error {
	d, cost := a.Decision, a.Op.Cost
	tooHigh := slices.ContainsFunc(m.plan, func(s Spec) bool { return !s.Shadow && s.price(cost) > s.capacity() })
	if a.TooHigh != tooHigh {
		return fmt.Errorf("ErrCostTooHigh must be %t", tooHigh)
	}
	if tooHigh {
		return nil
	}

	var admitting []Spec
	var shadowed []string
	wasBlocked := m.blockedFor() > 0
	want := core.Decision{Allowed: !wasBlocked}
	for i, s := range m.plan {
		switch {
		case a.Before[i].Remaining >= max(s.price(cost), 1):
			admitting = append(admitting, s)
		case s.Shadow:
			shadowed = append(shadowed, s.Name)
		default:
			if want.Allowed = false; s.bans() && !wasBlocked {
				m.block(s.PerMember, s.Ban)
			}
		}
	}
	if slices.Contains(shadowed, d.Shadowed) {
		want.Shadowed = d.Shadowed
	} else if len(shadowed) > 0 {
		return fmt.Errorf("one of %q must be Shadowed", shadowed)
	}
	if !want.Allowed {
		want.RetryAfter, want.Blocked = max(d.RetryAfter, time.Microsecond), m.blockedFor() > 0
	}
	for i, s := range m.plan {
		if b, ok := m.counter(s).(*bucket); ok {
			// A shadow limit that could never hold the cost is asked for a cost of 0.
			askedNothing := s.price(cost) > s.capacity() && a.Before[i].Remaining > 0
			b.decided(s, m.now, want.Allowed && (askedNothing || slices.Contains(admitting, s)))
			if want.Allowed && s.Kind == core.KindLeaky && !s.Shadow {
				want.Delay = time.Duration(b.delay(s, m.now)) * time.Microsecond
			}
		}
	}
	if err := m.bind(a, &want); err != nil {
		return err
	}
	if d != want {
		return fmt.Errorf("the decision must be %+v", want)
	}
	if !d.Allowed {
		return nil
	}
	t := new(ticket)
	if a.Op.Verb == Reserve {
		m.tickets = append(m.tickets, t)
	}
	for _, s := range admitting {
		t.accounts = append(t.accounts, &account{spec: s, counter: m.counter(s)})
	}
	return t.open(m.now, cost)
}

// bind checks that no limit is tighter than the one that the decision names,
// and describes that one in want.
func (m *model) bind(a Answer, want *core.Decision) error {
	d, blocked := a.Decision, m.blockedFor()
	for i, s := range m.plan {
		if s.Shadow {
			continue
		}
		u := a.After[i]
		if want.Allowed {
			if u.Remaining < d.Remaining || u.Remaining == d.Remaining && u.ResetAfter > d.ResetAfter {
				return fmt.Errorf("%q must bind before %q", s.Name, d.Name)
			}
		} else {
			wait := m.counter(s).wait(s, m.now, max(s.price(a.Op.Cost), 1))
			wait = span{max(wait.lo, blocked.Microseconds()), max(wait.hi, blocked.Microseconds())}
			if d.RetryAfter.Microseconds() < wait.lo || s.Name == d.Name && !lasts(d.RetryAfter, wait) {
				return fmt.Errorf("%q must wait %v µs", s.Name, wait)
			}
		}
		if s.Name == d.Name || want.Name == "" {
			want.Name, want.Limit, want.Remaining, want.ResetAfter = u.Name, u.Limit, u.Remaining, max(u.ResetAfter, blocked)
		}
	}
	if want.Blocked {
		want.Remaining = 0
	}
	if want.Name == "" { // shadow limits alone
		want.RetryAfter = blocked
	}
	return nil
}
