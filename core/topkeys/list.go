package topkeys

import (
	"cmp"
	"slices"
)

// list returns the n largest entries. An entry is a member, or a key with all of its refusals
// but those of its members that are on the list.
func list(n int, keys, members []client) []Entry {
	// Listed members take from at most n keys, so no key after the first 2n can get on the list.
	keys, members = largest(2*n, keys), largest(n, members)
	for {
		listed := largest(n, append(remainders(keys, members), members...))
		var entries []Entry
		var staying []client
		for _, c := range listed {
			if entries = append(entries, c.Entry); c.Member != "" {
				staying = append(staying, c)
			}
		}
		if len(staying) == len(members) {
			return entries
		}
		members = staying // The others' refusals go back to their keys, which may then rise.
	}
}

// remainders returns each key that has more refusals than these members of it, with the difference.
func remainders(keys, members []client) (rest []client) {
	taken := map[uint64]int64{}
	for _, m := range members {
		taken[m.keyHash] += m.Refused
	}
	for _, k := range keys {
		if k.Refused -= taken[k.keyHash]; k.Refused > 0 {
			rest = append(rest, k)
		}
	}
	return rest
}

// largest sorts clients, and returns the n most refused.
func largest(n int, clients []client) []client {
	slices.SortFunc(clients, func(a, b client) int { return cmp.Or(cmp.Compare(b.Refused, a.Refused), b.Last.Compare(a.Last)) })
	return clients[:min(len(clients), n)]
}
