package redisstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
)

// formatVersion covers the names and values of keys. What one release stored,
// every later one must read: see docs/redis.md and testdata.
const formatVersion = "v1"

// counterKeys names a step's counters. The digest is their hash tag, so that
// they share a cluster slot, which a client cannot choose with braces.
func counterKeys(prefix string, step core.Step) []string {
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

// packStep writes a step for the script. Numbers are little-endian doubles,
// which it reads exactly and without parsing:
//
//	step:    verb, count (a byte each); now or -1, maxDelay; its counters
//	counter: kind, shadow (a byte each); n, capacity, per, cost, three marks;
//	         on the calendar, four consecutive midnights
func packStep(v verb, step core.Step, clock func() time.Time) ([]byte, error) {
	if len(step.Charges) == 0 {
		return nil, errors.New("the step names no counter")
	}
	now := int64(-1)
	if clock != nil {
		t := clock()
		if now = t.UnixMicro(); now < 0 || t.Year() > lastYear {
			return nil, fmt.Errorf("redisstore.Config.Now gave %v, but must be from 1970 to %d", t, lastYear)
		}
	}
	b := append(make([]byte, 0, 18+58*len(step.Charges)), byte(v), byte(len(step.Charges)))
	b = appendNumbers(b, now, step.MaxDelay.Microseconds())
	for _, c := range step.Charges {
		var shadow byte
		if c.Shadow {
			shadow = 1
		}
		b = append(b, byte(c.Kind), shadow)
		b = appendNumbers(b, c.N, c.Capacity, c.Period.Microseconds(), c.Cost, c.Mark[0], c.Mark[1], c.Mark[2])
		if c.Kind == core.KindDaily || c.Kind == core.KindMonthly {
			b = appendMidnights(b, c.Rule, now)
		}
	}
	return b, nil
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

// unpackResult reads the script's reply to a step: now, then for each counter
// wait, delay, remaining, reset, charged and three marks. An empty reply says
// that the server's time lies outside the midnights that were sent.
func unpackResult(reply string, counters int) (core.Result, error) {
	if reply == "" {
		return core.Result{}, notRun(errors.New("the server's clock is more than a whole calendar window away from this process's"))
	}
	if len(reply) != 8+64*counters {
		return core.Result{}, errBadReply
	}
	number := func() int64 {
		bits := binary.LittleEndian.Uint64([]byte(reply[:8]))
		reply = reply[8:]
		return int64(math.Float64frombits(bits))
	}
	span := func() time.Duration { return time.Duration(number()) * time.Microsecond }

	result := core.Result{Now: time.UnixMicro(number()), Outcomes: make([]core.Outcome, counters)}
	for i := range result.Outcomes {
		result.Outcomes[i] = core.Outcome{
			Wait: span(), Delay: span(), Remaining: number(), ResetAfter: span(),
			Charged: number(), Mark: core.Mark{number(), number(), number()},
		}
	}
	return result, nil
}
