// Package writeback keeps the changes that a store has missed in an outage, and makes
// them once it is back. It knows nothing of limiters.
//
// A change that is owed is a [Debt], and a [Ledger] holds them. A debt is in one of five states:
//
//	pending  It waits until the store has answered a read. Meanwhile it can grow, be reduced, or become void.
//	sending  If the store certainly has not taken it, it is pending again.
//	paid     The store has it. If it is reduced now, it is pending again, as a refund.
//	inDoubt  The store may have it, so it is neither sent again nor refunded.
//	void     It has lapsed, or was cancelled or dropped.
//
// So no change is made twice, and one is in doubt only if the store fails between a read and the write that follows it.
//
// All times are Unix microseconds by the store's clock, as a [Clock] keeps it.
package writeback
