// Package traits lets package adapter know a few things of a core.Limiter, without adding
// to the public API.
package traits

// Traits describes a limiter.
type Traits struct {
	NeedsMember bool // it has a PerMember limit, but no member yet
	InMemory    bool // its counters are this process's own
	InFlight    bool // it has an InFlight limit
}

// Hidden is embedded in a limiter. Only this package can call the method that it adds.
type Hidden struct{ traits Traits }

// Hide returns what to embed.
func Hide(t Traits) Hidden { return Hidden{t} }

func (h *Hidden) reveal() Traits { return h.traits }

// Of returns a limiter's traits.
func Of(limiter interface{ reveal() Traits }) Traits { return limiter.reveal() }
