// Package algorithm holds the four ways in which Sluice counts. Each has a file
// of its own, and they are easiest to read in this order:
//
//	fixedwindow.go    Window.Take   n in a window, which then resets
//	slidingwindow.go  Log.Take      n in any span of the period
//	tokenbucket.go    Bucket.Take   a burst, then a steady rate
//	leakybucket.go    Bucket.Pace   the same, but requests wait their turn
//
// Beside them, block.go has the rule for blocks and bans.
//
// A [Window], [Log] or [Bucket] is a counter: what one key has used of one
// limit. Its zero value has nothing spent. Its methods take a [Rate] and the time,
// and return the new counter beside their answer. They read no clock and take no
// lock; keeping the counter is a store's job.
//
// Each counter has the same three jobs:
//
//   - Take (or Pace) decides a [Request]. A request that has no room spends nothing.
//   - Charge adds units whether or not there is room, when a request turns out to
//     have cost more than its estimate. Use above the capacity is called debt.
//   - Refund (or Leave) gives units back, when it cost less.
//
// A cost of 0 has room while one unit is left. A cost above the capacity has room
// only in an unused counter, which then goes into debt; a limiter sends such a
// cost only to a replica's part of a limit. A window forgets its debt when it ends.
//
// Times are whole microseconds since the Unix epoch, and all arithmetic is in
// integers, so that nothing drifts. A wait is rounded up to a microsecond. A
// clock that runs backwards never makes room.
package algorithm
