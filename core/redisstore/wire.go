package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

var errBadReply = errors.New("redis: the script's reply has the wrong shape")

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
//	         for adjust, until; its counters; for a block, its length
//	counter: kind and role, a byte each; n, capacity, per, cost;
//	         for a ban, its length;
//	         for a refund, the three parts of its mark;
//	         for a leaky bucket, the longest delay;
//	         on the calendar, four consecutive renewals
func packStep(v verb, step *core.Step, now int64) []byte {
	b := append(make([]byte, 0, 10+42*len(step.Charges)), byte(v), byte(len(step.Charges)))
	if v == reset {
		return b
	}
	if now >= 0 {
		b[0] += hasTime
		b = appendNumbers(b, now)
	}
	if v == adjust {
		b = appendNumbers(b, algorithm.Deadline(step.Until))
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
			b = appendRenewals(b, c.Rule, now)
		}
	}
	if v == block {
		b = appendNumbers(b, step.Block.Microseconds())
	}
	return b
}

// appendRenewals bounds the present window and its two neighbours, since the
// server's clock may be on the other side of a renewal.
func appendRenewals(b []byte, r core.Rule, now int64) []byte {
	t := time.UnixMicro(now)
	if now < 0 {
		t = time.Now()
	}
	days := 4 // a little over two windows
	switch r.Kind {
	case core.KindWeekly:
		days = 16
	case core.KindMonthly:
		days = 64
	}
	previous := t.Add(-time.Duration(days) * 24 * time.Hour)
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
func unpackReply(reply string, rates []algorithm.Rate) (s clients.State, err error) {
	if len(reply) < 8 {
		return s, errBadReply
	}
	s.Now, reply, s.Counters = number(reply, 0), reply[8:], make([]clients.Counter, len(rates))
	for i := range s.Counters {
		if s.Counters[i], reply, err = unpackCounter(reply, &rates[i]); err != nil {
			return s, err
		}
	}
	if len(reply) == 2*8 {
		s.KeyBlock, s.MemberBlock = number(reply, 0), number(reply, 1)
	}
	return s, nil
}

// unpackCounter reads the first value in a reply. docs/redis.md has the formats. An unused
// counter is "-", and a log comes after another "S" and the number of its entries.
func unpackCounter(reply string, r *algorithm.Rate) (c clients.Counter, rest string, err error) {
	switch tag, numbers := reply[:min(len(reply), 1)], reply[min(len(reply), 1):]; {
	case tag == "-":
		return c, numbers, nil
	case tag == "W" && len(numbers) >= 2*8:
		c.Window = algorithm.Window{End: number(numbers, 0), Used: number(numbers, 1)}
		return c, numbers[2*8:], nil
	case tag == "B" && len(numbers) >= 5*8:
		if n, capacity := number(numbers, 3), number(numbers, 4); n != r.N || capacity != r.Capacity {
			r = new(algorithm.NewRate(r.Kind, n, capacity, time.Duration(r.Period)*time.Microsecond, r.Calendar))
		}
		c.Bucket = algorithm.Bucket{Rate: r, Seen: number(numbers, 0), Until: number(numbers, 1), Slack: number(numbers, 2)}
		return c, numbers[5*8:], nil
	case tag == "S" && len(numbers) >= 2 && len(numbers) >= 2+int(numbers[0])*2*8:
		n, numbers := int(numbers[0]), numbers[2:]
		c.Log.Entries = make([]algorithm.Entry, n, n+1) // A step may add one.
		for i := range n {
			c.Log.Entries[i] = algorithm.Entry{Until: number(numbers, 2*i), Units: number(numbers, 2*i+1)}
			c.Log.Used += c.Log.Entries[i].Units
		}
		return c, numbers[n*2*8:], nil
	}
	return c, "", errBadReply
}

// number returns the i-th double in s.
func number(s string, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[8*i : 8*i+8]))))
}
