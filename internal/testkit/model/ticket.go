package model

// ticket is what an admitted request has charged.
type ticket struct {
	accounts []*account
	settled  bool
	cost     int64
}

type account struct {
	spec     Spec
	counter  counter
	receipts []receipt
}

func (t *ticket) open(now, cost int64) error {
	for _, a := range t.accounts {
		if err := a.moveTo(now, a.spec.price(cost)); err != nil {
			return err
		}
	}
	return nil
}

func (t *ticket) settle(now, cost int64) error {
	if cost = min(cost, maxUse); t.settled && cost == t.cost {
		return nil
	}
	t.settled, t.cost = true, cost
	for _, a := range t.accounts {
		if err := a.moveTo(now, min(cost, a.spec.price(cost))); err != nil {
			return err
		}
	}
	return nil
}

// moveTo charges what is missing from units, or refunds the rest, newest first.
func (a *account) moveTo(now, units int64) error {
	due := units
	for _, r := range a.receipts {
		due -= r.units
	}
	if due > 0 {
		r, ok := a.counter.charge(a.spec, now, due)
		if !ok {
			return errOpen
		}
		a.receipts = append(a.receipts, r)
	}
	for i := len(a.receipts) - 1; due < 0; i-- {
		r := &a.receipts[i]
		if back := min(-due, r.units); back > 0 {
			r.refund(now, back)
			r.units, due = r.units-back, due+back
		}
	}
	return nil
}
