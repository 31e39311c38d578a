// Package storetest is the suite that every [core.Store] passes. To check your
// own, call [Run] from a test:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T, now func() time.Time) core.Store {
//			return mystore.New(mystore.Config{Now: now})
//		})
//	}
//
// The cases are timelines on a controlled clock, each named for the rule that
// it checks. None sleeps.
//
// # Writing a Store
//
// The limiter validates limits, picks the binding one and keeps tickets. A
// store keeps counters, and runs the algorithms on them. Find a counter by the
// step's Limiter and Key and the rule's Name, Kind, Period and PerMember (with that,
// by the step's Member too): never by N, Capacity, Location, From or Shadow, which
// change with the plan. Keys and members are any bytes.
//
// Take is two passes under one lock, transaction or script. The first works out
// each counter's Wait. If no enforced counter has one, the second charges every
// counter that has none. Only a charge creates a counter, and one that is back
// to nothing used is gone.
//
// Bound the time of each call yourself. Its context may have no deadline, and the
// one that Settle passes never does.
//
// Read the clock once for a step, and round it down to a microsecond. Count in
// integers, and round waits up; an amount times a period can pass 2^64.
//
//   - A fixed or calendar window is its end, from [core.Rule.WindowEnd], and the
//     units used. The end makes a good [core.Mark].
//   - A sliding window is a log of when units come back. Units may be merged
//     with those spent up to a sixtieth of the period later, and wait for them.
//     A Mark names an entry. An InFlight limit is such a window, and needs nothing more.
//   - A bucket is the exact time at which it will be full, when it last changed,
//     and the N and Capacity that it refills under. It always keeps what was
//     used. Only Take moves it to the rule's N and Capacity: when it is charged,
//     even with a cost of 0, or when the rule's N is higher. Until then, use
//     above a smaller capacity drains at the old rate, and Wait says so.
//     A leaky bucket's Mark is the exact end of its queue, and N.
//
// A clock can run backwards. A reading before a bucket's last change, or a
// log's last entry, counts as that time; Wait and ResetAfter include the gap,
// and Delay does not.
//
// A block is the time at which it ends. A key has one, and so has each of its members, member ""
// included. Block on member "" writes the key's; only the ban of a PerMember rule writes member ""'s.
//
// Debt saturates, in whole units, at 10^15 used, and in a bucket also at what
// refills in 36,600 days. Report what was really added as Charged, so that a
// refund frees nobody else's units.
package storetest
