package waiting

import (
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Pace is the rate of a leaky bucket: N units each Period.
type Pace struct {
	N      int64
	Period time.Duration
}

// span returns how long units take to drain, rounded up to a microsecond. A bucket holds at most ten years' worth.
func (p Pace) span(units int64) time.Duration {
	hi, lo := bits.Mul64(uint64(units), uint64(p.Period.Microseconds()))
	micros, rest := bits.Div64(hi, lo, uint64(p.N))
	return time.Duration(micros+min(rest, 1)) * time.Microsecond
}

// booking is a stretch of a leaky bucket's time that the store has given to this replica.
type booking struct {
	at         time.Time // its start by our clock
	start, end int64     // by the store's, in Unix microseconds
	units      int64
	mark       algorithm.Mark // gives back the units at its end; zero if the store would not take them
}

// adjoins reports whether next begins where b ends, but for the few microseconds that rounding can add.
func (b *booking) adjoins(next *booking) bool { return max(next.start-b.end, b.end-next.start) <= 3 }

// latestTurn returns the last time at which a turn of so many units can begin, if it ends with b.
func (b *booking) latestTurn(units int64, pace Pace) time.Time {
	return b.at.Add(pace.span(max(b.units-units, 0)))
}

// bookings is in order of time. Other replicas have the gaps.
type bookings []booking

// position is a point in bookings: so many units into the booking with that index.
type position struct {
	index  int
	offset int64
}

// fit returns the first stretch without a gap that begins at or after p, and holds that many units.
func (bs bookings) fit(p position, units int64) (from, to position, ok bool) {
	from, missing := p, p.offset+units
	for i := p.index; i < len(bs); i++ {
		if i > from.index && !bs[i-1].adjoins(&bs[i]) {
			from, missing = position{index: i}, units
		}
		switch missing -= bs[i].units; {
		case missing == 0:
			return from, position{index: i + 1}, true
		case missing < 0:
			return from, position{i, bs[i].units + missing}, true
		}
	}
	return from, to, false
}

// split makes a booking begin at p, and returns its index.
func (bs *bookings) split(p position, pace Pace) int {
	if p.offset == 0 {
		return p.index
	}
	first, span := &(*bs)[p.index], pace.span(p.offset)
	rest := booking{first.at.Add(span), first.start + span.Microseconds(), first.end, first.units - p.offset, first.mark}
	first.end, first.units, first.mark = rest.start, p.offset, algorithm.Mark{}
	*bs = slices.Insert(*bs, p.index+1, rest)
	return p.index + 1
}

// beforeEnd returns the point that has so many units after it.
func (bs bookings) beforeEnd(units int64) position {
	i := len(bs)
	for ; units > 0; units -= bs[i].units {
		i--
	}
	return position{i, -units}
}

// gapsAround counts the gaps between the bookings from i up to j, and between those and their neighbours.
func (bs bookings) gapsAround(i, j int) (gaps int) {
	for i = max(i, 1); i <= j && i < len(bs); i++ {
		if !bs[i-1].adjoins(&bs[i]) {
			gaps++
		}
	}
	return gaps
}

// alignTimes puts our times in order again, up to the booking at index i. A slow reply makes a
// booking seem later than it is, and a later booking whose reply was quicker shows that.
func (bs bookings) alignTimes(i int) {
	for j := min(i, len(bs)-1); j > 0; j-- {
		switch b, next := &bs[j-1], &bs[j]; {
		case b.at.After(next.at):
			b.at = next.at.Add(-time.Duration(next.start-b.start) * time.Microsecond)
		case j < i:
			return
		}
	}
}

// after returns the index of the first booking that begins after start.
func (bs bookings) after(start int64) int {
	return sort.Search(len(bs), func(i int) bool { return bs[i].start > start })
}

func (bs bookings) units() (sum int64) {
	for _, b := range bs {
		sum += b.units
	}
	return sum
}
