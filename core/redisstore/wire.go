package redisstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// formatVersion covers the names and values of keys. What one release stored,
// every later one must read: see docs/redis.md and testdata.
const formatVersion = "v1"

// counterKeys names a step's counters. The digest is their hash tag, so that
// they share a cluster slot, which a client cannot choose with braces.
func counterKeys(prefix string, step *core.Step) []string {
	digest := sha256.Sum256([]byte(step.Key))
	name := append(make([]byte, 0, 160), prefix...)
	name = append(name, ":"+formatVersion+":{"...)
	name = append(hex.AppendEncode(name, digest[:]), "}:"...)
	name = append(append(name, step.Limiter...), ':')

	keys := make([]string, len(step.Charges))
	for i, c := range step.Charges {
		key := append(append(name, c.Name...), ':')
		key = append(append(key, c.Kind.String()...), ':')
		keys[i] = string(strconv.AppendInt(key, c.Period.Microseconds(), 10))
	}
	return keys
}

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

// packStep writes a step for the script. Numbers are little-endian doubles,
// which it reads exactly and without parsing:
//
//	step:    the verb, in a byte; with hasTime, now; its counters
//	counter: kind and shadow, a byte each; n, capacity, per, cost;
//	         for a refund, the three parts of its mark;
//	         for a leaky bucket, the longest delay;
//	         on the calendar, four consecutive midnights
func packStep(v verb, step *core.Step, now int64) []byte {
	b := append(make([]byte, 0, 9+42*len(step.Charges)), byte(v))
	if now >= 0 {
		b[0] += hasTime
		b = appendNumbers(b, now)
	}
	for _, c := range step.Charges {
		shadow, maxDelay := byte(0), max(step.MaxDelay, 0)
		if c.Shadow {
			shadow, maxDelay = 1, math.MaxInt64
		}
		b = append(b, byte(c.Kind), shadow)
		b = appendNumbers(b, c.N, c.Capacity, c.Period.Microseconds(), c.Cost)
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
	return b
}

// asPeek returns a packed step that changes nothing.
func asPeek(packed []byte) []byte {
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
	ends := []time.Time{r.WindowEnd(t.Add(-back))}
	for len(ends) < 4 || !ends[len(ends)-2].After(t) {
		ends = append(ends, r.WindowEnd(ends[len(ends)-1]))
	}
	for _, end := range ends[len(ends)-4:] {
		b = appendNumbers(b, end.UnixMicro())
	}
	return b
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// unpackReply reads the script's reply: its time, and then each counter's value
// as the script found it. The script has checked them.
func unpackReply(reply string, rates []algorithm.Rate) (now int64, counters []counter, err error) {
	if len(reply) < 8 {
		return 0, nil, errBadReply
	}
	now, reply, counters = number(reply, 0), reply[8:], make([]counter, len(rates))
	for i := range counters {
		size := valueSize(reply)
		if size > len(reply) {
			return 0, nil, errBadReply
		}
		counters[i], reply = unpackCounter(reply[:size], &rates[i]), reply[size:]
	}
	return now, counters, nil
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
