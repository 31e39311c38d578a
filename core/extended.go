package core

import (
	"errors"
	"fmt"
	"reflect"
)

// ExtendedStore is a [Store] that also keeps members' counters and blocks. It heeds
// Step.Member, Step.Block, Rule.PerMember and Rule.Ban, and fills in Result.KeyBlock,
// Result.MemberBlock, Outcome.Used and Outcome.NextAfter. On any other store a limiter
// refuses to use those features.
//
//   - Take refuses a request whose key or member is blocked. If neither is, each rule
//     with a Ban that has too few units left blocks the key, or if it is PerMember the
//     member. Every enforced counter's Wait then lasts at least until both blocks end.
//   - Adjust blocks for Step.Block: the member, or if that is "" the key. Of several
//     blocks on one of them, the latest end wins.
//   - Take, Peek and an Adjust that blocks report both blocks, as the step left them.
//   - Reset forgets the member's counters and block and, if the member is "", the key's.
//
// A block is identified by Limiter and Key, and on a member by Member too.
type ExtendedStore interface {
	Store

	// Extended must return its receiver. A wrapper has to declare this method itself. One
	// that it inherits by embedding does not count, since a wrapper that was written
	// before these features may drop their fields from a Step or a Result.
	Extended() Store
}

func isExtended(store Store) bool {
	extended, ok := store.(ExtendedStore)
	return ok && typeOf(extended.Extended()) == typeOf(store)
}

// typeOf takes a pointer for what it points to, since it has the same methods.
func typeOf(store Store) reflect.Type {
	t := reflect.TypeOf(store)
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// unsupported is the error for a feature that needs an ExtendedStore.
func unsupported(feature string, store Store) error {
	return fmt.Errorf("sluice: %s needs a core.ExtendedStore, which %T is not: %w", feature, store, errors.ErrUnsupported)
}
