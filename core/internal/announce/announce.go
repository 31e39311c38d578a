// Package announce lets a plan's first core.Event carry the names of its limits to
// package prommetrics, which starts their series at 0, without adding to the public API.
package announce

// Limit is one of a plan's limits.
type Limit struct {
	Name   string
	Shadow bool
}

// Note is embedded in an event. It holds a pointer, so that events stay comparable.
type Note struct{ limits *[]Limit }

// Of returns a note of the limits.
func Of(limits []Limit) Note { return Note{&limits} }

func (n Note) note() Note { return n }

// Read returns the limits that an event announces, if any.
func Read[Event interface{ note() Note }](e Event) []Limit {
	if n := e.note(); n.limits != nil {
		return *n.limits
	}
	return nil
}
