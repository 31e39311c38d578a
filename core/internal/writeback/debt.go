package writeback

import (
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// A bucket or a sliding window counts a unit from when it is charged. So a debt to one lapses
// after this part of its period, or the client would wait that much longer for units that it spent long ago.
const lapseDivisor = 60

// A debt to a sliding window lapses with its oldest unit. So that few lapse early, a counter has up to this many debts.
const slidingDebts = 8

// Counter tells an owner's counters apart.
type Counter struct {
	Name      string
	Kind      algorithm.Kind
	Period    time.Duration
	PerMember bool
}

// Rule is whatever a [Store] needs to know of a limit.
type Rule interface {
	comparable
	Counter() Counter
}

// Change is a charge to one counter or, with negative units, a refund.
type Change[R Rule] struct {
	Owner memory.Owner
	Rule  R
	Units int64
	Mark  algorithm.Mark // of a refund: the store's own

	// Until is when the change is void. In [Ledger.Add] it is the end of the change's window,
	// and is not read for a bucket or a sliding window.
	Until int64
}

// Debt is the changes to one counter that go to the store together. The zero Debt stands for a
// charge that the store may or may not have, and so is neither sent nor refunded. Its ledger's lock guards it.
type Debt[R Rule] struct {
	names  string // the key and then the member. As two strings, they would make a debt 80 bytes and not 64.
	rule   *sharedRule[R]
	units  int64 // yet to be sent; negative for a refund
	until  int64
	mark   *algorithm.Mark // where the store has the units; nil until it has any
	next   *Debt[R]        // of the same hash
	keyLen uint32
	state  state

	hurried bool // it is on the ledger's list of urgent ones
}

type state uint8

const (
	inDoubt state = iota
	void
	pending
	sending
	paid
)

// sharedRule spares most debts a copy of their rule.
type sharedRule[R Rule] struct {
	rule  R
	debts int // how many in the ledger refer to it
}

// These are what a debt and a rule take at most, with their entries in a map that is at its emptiest.
const (
	debtBytes = 128
	ruleBytes = 208
)

// bytes allows for Go's rounding up of the names, by as much as an eighth.
func (d *Debt[R]) bytes() int { return debtBytes + (len(d.names)+len(d.names)/128*16+15)&^15 }

func (d *Debt[R]) owner() memory.Owner {
	return memory.Owner{Key: d.names[:d.keyLen], Member: d.names[d.keyLen:]}
}

func (d *Debt[R]) size() int64 { return max(d.units, -d.units) }

func (d *Debt[R]) id() id { return id{d.owner(), d.rule.rule.Counter()} }

func (d *Debt[R]) change() Change[R] {
	c := Change[R]{Owner: d.owner(), Rule: d.rule.rule, Units: d.units, Until: d.until}
	if d.mark != nil {
		c.Mark = *d.mark
	}
	return c
}

// takes reports whether c, which is for the same counter and has its true Until, can be merged into the debt.
func (d *Debt[R]) takes(c *Change[R]) bool {
	switch counter := c.Rule.Counter(); {
	case d.state != pending, counter.Kind.IsWindow() && c.Until != d.until:
		return false
	case counter.Kind == algorithm.Sliding && c.Until-d.until > counter.Period.Microseconds()/lapseDivisor/slidingDebts:
		return false
	case c.Units > 0:
		return d.mark == nil
	}
	return d.mark != nil && *d.mark == c.Mark
}

// id names one counter.
type id struct {
	owner   memory.Owner
	counter Counter
}

func idOf(o memory.Owner, c Counter) id {
	if !c.PerMember {
		o.Member = ""
	}
	return id{o, c}
}

// lapse returns when a change that is made now is void, given the end of its window.
func (c Counter) lapse(now, windowEnd int64) int64 {
	if c.Kind.IsWindow() {
		return windowEnd
	}
	return now + c.Period.Microseconds()/lapseDivisor
}
