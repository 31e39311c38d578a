package accesslog

import (
	"errors"
	"hash/maphash"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	commonTime = "02/Jan/2006:15:04:05 -0700"
	day        = 24 * time.Hour
	firstYear  = 2000 // of a log that names none

	// A time without a date that steps back further than this is on the next day. It
	// allows for lines out of order, and for the end of summer time.
	maxStepBack = 65 * time.Minute
)

// stamp is a time, and what its text left out.
type stamp struct {
	time.Time
	noZone, noDate bool
}

// stamps reads timestamps. It keeps recent ones, since many nearby lines share theirs.
type stamps struct {
	seed   maphash.Seed
	recent [256]knownStamp // by the hash of the text
}

// knownStamp has a copy of the text, since a part of a line would keep the whole line in memory.
type knownStamp struct {
	text   []byte
	layout string
	stamp
}

// parse reads text in the given layout, or in any usual one if that is "".
func (s *stamps) parse(text, layout string) (stamp, bool) {
	const maxKept = 64
	known := &s.recent[uint8(maphash.String(s.seed, text))]
	if text == string(known.text) && layout == known.layout && text != "" {
		return known.stamp, true
	}
	t, ok := parseStamp(text, layout)
	if ok && len(text) <= maxKept {
		*known = knownStamp{append(known.text[:0], text...), layout, t}
	}
	return t, ok
}

var errBadTime = errors.New("its time is neither Unix time from 1973 to 2105 nor like 2015-05-17T10:05:03Z")

func parseStamp(text, layout string) (stamp, bool) {
	if layout != "" {
		t, err := time.Parse(layout, text)
		return stamp{t, !strings.Contains(layout, "07"), !strings.Contains(layout, "2006")}, err == nil
	}
	if text = strings.Trim(text, "[] "); !strings.Contains(text, ":") {
		n, _ := strconv.ParseFloat(text, 64)
		return unixTime(n)
	}
	for _, layout := range []string{
		time.RFC3339, commonTime, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 Z0700",
		"2006-01-02T15:04:05", time.DateTime, "2006/01/02 15:04:05", time.TimeOnly,
	} {
		if t, ok := parseStamp(text, layout); ok {
			return t, true
		}
	}
	return stamp{}, false
}

// unixTime tells seconds, milliseconds, microseconds and nanoseconds apart by
// size: from 1973 to 2105 their ranges do not overlap.
func unixTime(n float64) (stamp, bool) {
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := n / perSecond; seconds >= 1e8 && seconds <= math.MaxUint32 {
			return stamp{Time: time.UnixMicro(int64(math.Round(n * (1e6 / perSecond))))}, true
		}
	}
	return stamp{}, false
}

// onOrAfter returns the first instant from earliest on that has t's time of day.
func onOrAfter(earliest, t time.Time) time.Time {
	dated := earliest.Truncate(day).Add(t.Sub(t.Truncate(day)))
	if dated.Before(earliest) {
		return dated.Add(day)
	}
	return dated
}

// complete fills in what a stamp left out, and notes the assumption.
func (p *parser) complete(t stamp, w *wrapping) time.Time {
	p.assumedZone = p.assumedZone || t.noZone
	if !t.noDate {
		return t.Time
	}
	if received, ok := p.received(w); ok {
		_, offset := received.Zone() // The line's time is probably in the zone of its prefix.
		return onOrAfter(received.Add(time.Duration(offset)*time.Second-day/2), t.Time)
	}
	earliest := time.Date(firstYear, time.January, 1, 0, 0, 0, 0, time.UTC)
	source := maphash.String(p.stamps.seed, w.source)
	if last, ok := p.lastUndated[source]; ok {
		earliest = last.Add(-maxStepBack)
	}
	p.lastUndated[source] = onOrAfter(earliest, t.Time)
	return p.lastUndated[source]
}

// received returns when a collector got a line, if it says.
func (p *parser) received(w *wrapping) (time.Time, bool) {
	if t, ok := p.stamps.parse(w.stamp, ""); ok {
		return t.Time, true
	}
	t, ok := headerTime(w.header)
	if !ok || t.Year() != 0 {
		return t, ok
	}
	// The first year is a leap year, so that any date exists. After that, a date is in the
	// year that puts it nearest to the one before.
	year := firstYear
	if last := p.lastYearless; !last.IsZero() {
		year = last.Year() + int(math.Round(float64(last.YearDay()-t.YearDay())/366))
	}
	p.lastYearless = t.AddDate(year, 0, 0)
	return p.lastYearless, true
}
