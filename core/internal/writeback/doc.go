// Package writeback keeps the changes that a store has missed in an outage, and makes
// them once it is back. It knows nothing of limiters.
//
// A change that is owed is a [Debt], and a [Ledger] holds them:
//
//	         Add                  the store answers a read             the store has it
//	(none) ───────▶ pending ───────────────────────────────▶ sending ───────────────────▶ paid
//	                 ▲   │                                    │   │                        │
//	                 │   │ lapsed, cancelled or dropped       │   │ it may have it         │
//	                 │   └──────────────────────▶ void ◀──────┼───┘                        │
//	                 ├──────── it certainly has not ──────────┘                            │
//	                 └──────── Reduce: what is owed is now a refund ───────────────────────┘
//
// So no change is made twice, and one is lost only if the store fails between a read and the write that follows it.
//
// All times are Unix microseconds by the store's clock, as a [Clock] keeps it.
package writeback
