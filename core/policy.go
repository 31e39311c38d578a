package core

import "errors"

// Policy is what middleware enforces: a [Limit], which gets a budget of its own
// wherever it is mounted; a [*Limiter], which has one budget everywhere; or a [*Gate].
type Policy interface {
	limiter() (*Limiter, error)
}

// Resolve returns the limiter that enforces p, or an error for a gate. It is for adapters.
func Resolve(p Policy) (*Limiter, error) {
	if p == nil {
		return nil, errors.New("sluice: the Policy is nil: pass a Limit, a *Limiter or a *Gate")
	}
	return p.limiter()
}

func (l Limit) limiter() (*Limiter, error) { return New(Config{Limits: []Limit{l}}) }

func (l *Limiter) limiter() (*Limiter, error) {
	if l == nil || l.family == nil {
		return nil, errors.New("sluice: the Policy is a nil or zero Limiter: make it with core.New")
	}
	return l, nil
}

func (*Gate) limiter() (*Limiter, error) {
	return nil, errors.New("sluice: the Policy is a Gate, which has no limiter: mount it as middleware, or call its Enter")
}
