package redisstore

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/sluice/sluice/core"
)

// formatVersion covers the names and values of keys. What one release stored,
// every later one must read: see docs/redis.md and testdata.
const formatVersion = "v1"

// redisKeys names a step's counters, then its key's block, and then its member's if
// it names one. A reset gets only those that it forgets.
//
// The key's digest is the hash tag of them all, so that they share a cluster slot,
// which a client cannot choose with braces.
func redisKeys(prefix string, v verb, step *core.Step) []string {
	stem := append(make([]byte, 0, 256), prefix...)
	stem = appendDigest(append(stem, ":"+formatVersion+":{"...), step.Key)
	stem = append(append(append(stem, "}:"...), step.Limiter...), ':')

	member := append(make([]byte, 0, 1+2*sha256.Size), ':')
	if step.Member != "" { // member "" is common, and needs no digest
		member = appendDigest(member, step.Member)
	}
	memberOnly := v == reset && step.Member != ""

	keys := make([]string, 0, len(step.Charges)+2)
	for i := range step.Charges {
		r := &step.Charges[i].Rule
		name := append(append(stem, r.Name...), ':')
		name = append(append(name, r.Kind.String()...), ':')
		name = strconv.AppendInt(name, r.Period.Microseconds(), 10)
		switch {
		case r.PerMember:
			keys = append(keys, string(append(name, member...)))
		case !memberOnly:
			keys = append(keys, string(name))
		}
	}
	block := append(stem, "block"...)
	if !memberOnly {
		keys = append(keys, string(block))
	}
	if step.Member != "" {
		keys = append(keys, string(append(block, member...)))
	}
	return keys
}

func appendDigest(b []byte, secret string) []byte {
	digest := sha256.Sum256([]byte(secret))
	return hex.AppendEncode(b, digest[:])
}
