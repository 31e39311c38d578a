package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// verb is which method of core.Store a step is for.
type verb byte

const (
	take verb = iota + 1
	adjust
	peek
	reset
)

// lastYear leaves room for the longest debt below 2^53 microseconds.
const lastYear = 2149

// readClock returns Config.Now in Unix microseconds, or -1 if the server's clock counts.
func readClock(clock func() time.Time) (int64, error) {
	if clock == nil {
		return -1, nil
	}
	t := clock()
	if t.UnixMicro() < 0 || t.Year() > lastYear {
		return 0, fmt.Errorf("redisstore.Config.Now gave %v, but must be from 1970 to %d", t, lastYear)
	}
	return t.UnixMicro(), nil
}

// hasTime is added to the verb of a step that brings its own time.
const hasTime = 16

// role is what a counter does to a request that it has no room for.
type role byte

const (
	refuses role = iota
	shadow
	bansKey
	bansMember
)

func roleOf(v verb, r *core.Rule) role {
	switch {
	case r.Shadow:
		return shadow
	case r.Ban <= 0 || v != take:
		return refuses
	case r.PerMember:
		return bansMember
	}
	return bansKey
}

// packStep writes a step for the script. Numbers are little-endian doubles,
// which it reads exactly and without parsing:
//
//	step:    the verb and the number of counters, a byte each; with hasTime, now;
//	         its counters; for a Block, its length
//	counter: kind and role, a byte each; n, capacity, per, cost;
//	         for a ban, its length;
//	         for a refund, the three parts of its mark;
//	         for a leaky bucket, the longest delay;
//	         on the calendar, four consecutive midnights
func packStep(v verb, step *core.Step, now int64) []byte {
	b := append(make([]byte, 0, 10+42*len(step.Charges)), byte(v), byte(len(step.Charges)))
	if v == reset {
		return b
	}
	if now >= 0 {
		b[0] += hasTime
		b = appendNumbers(b, now)
	}
	for _, c := range step.Charges {
		role, maxDelay := roleOf(v, &c.Rule), max(step.MaxDelay, 0)
		if role == shadow {
			maxDelay = math.MaxInt64
		}
		b = append(b, byte(c.Kind), byte(role))
		b = appendNumbers(b, c.N, c.Capacity, c.Period.Microseconds(), c.Cost)
		if role > shadow {
			b = appendNumbers(b, c.Ban.Microseconds())
		}
		if c.Cost < 0 {
			b = appendNumbers(b, c.Mark[:]...)
		}
		if c.Kind == core.KindLeaky {
			b = appendNumbers(b, maxDelay.Microseconds())
		}
		if algorithm.Kind(c.Kind).IsCalendar() {
			b = appendMidnights(b, c.Rule, now)
		}
	}
	if step.Block > 0 {
		b = appendNumbers(b, step.Block.Microseconds())
	}
	return b
}

// asPeek returns a packed step that changes nothing.
func asPeek(packed []byte) []byte {
	if verb(packed[0]) == reset { // which brings neither a time nor counters
		return appendNumbers([]byte{hasTime | byte(peek), 0}, 0)
	}
	return append([]byte{packed[0]&hasTime | byte(peek)}, packed[1:]...)
}

// appendMidnights bounds the present window and its two neighbours, since the
// server's clock may be on the other side of a midnight.
func appendMidnights(b []byte, r core.Rule, now int64) []byte {
	t := time.UnixMicro(now)
	if now < 0 {
		t = time.Now()
	}
	back := 4 * 24 * time.Hour
	if r.Kind == core.KindMonthly {
		back = 64 * 24 * time.Hour
	}
	previous := t.Add(-back)
	start := r.WindowEnd(previous)
	for next := r.WindowEnd(start); !next.After(t); next = r.WindowEnd(next) {
		previous, start = start, next
	}
	// Where clocks go back across a midnight, this is not the end that follows start.
	end := r.WindowEnd(t)
	return appendNumbers(b, previous.UnixMicro(), start.UnixMicro(), end.UnixMicro(), r.WindowEnd(end).UnixMicro())
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// unpackReply reads the script's reply: its time, each counter's value as the script
// found it, and then the ends of the blocks, if it met any. The script has checked them.
func unpackReply(reply string, rates []algorithm.Rate) (s state, err error) {
	if len(reply) < 8 {
		return s, errBadReply
	}
	s.now, reply, s.counters = number(reply, 0), reply[8:], make([]counter, len(rates))
	for i := range s.counters {
		size := valueSize(reply)
		if size > len(reply) {
			return s, errBadReply
		}
		s.counters[i], reply = unpackCounter(reply[:size], &rates[i]), reply[size:]
	}
	if len(reply) == 2*8 {
		s.blocks = blockEnds{number(reply, 0), number(reply, 1)}
	}
	return s, nil
}

// valueSize returns the length of the first value in a reply. An unused counter
// is one byte, and a log comes after another "S" and the number of its entries.
func valueSize(reply string) int {
	switch {
	case strings.HasPrefix(reply, "W"):
		return 1 + 2*8
	case strings.HasPrefix(reply, "B"):
		return 1 + 5*8
	case strings.HasPrefix(reply, "S") && len(reply) > 1:
		return 3 + int(reply[1])*2*8
	}
	return 1
}

// unpackCounter reads one value. docs/redis.md has the formats.
func unpackCounter(value string, r *algorithm.Rate) (c counter) {
	switch numbers := value[1:]; value[0] {
	case 'W':
		c.window = algorithm.Window{End: number(numbers, 0), Used: number(numbers, 1)}
	case 'B':
		if n, capacity := number(numbers, 3), number(numbers, 4); n != r.N || capacity != r.Capacity {
			r = new(algorithm.NewRate(r.Kind, n, capacity, time.Duration(r.Period)*time.Microsecond, nil))
		}
		c.bucket = algorithm.Bucket{Rate: r, Seen: number(numbers, 0), Until: number(numbers, 1), Slack: number(numbers, 2)}
	case 'S':
		c.log.Entries = make([]algorithm.Entry, len(numbers)/16, len(numbers)/16+1) // a step may add one
		for i := range c.log.Entries {
			c.log.Entries[i] = algorithm.Entry{Until: number(numbers[2:], 2*i), Units: number(numbers[2:], 2*i+1)}
			c.log.Used += c.log.Entries[i].Units
		}
	}
	return c
}

// number returns the i-th double in s.
func number(s string, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[8*i : 8*i+8]))))
}
