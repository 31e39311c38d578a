// Package core decides which requests pass. It knows nothing of HTTP: the
// adapters (nethttp, ginlimit, echolimit, fiberlimit) put it in front of
// handlers, and workers and clients can call it directly.
//
// A [Limit] is a rule:
//
//   - [TokenBucket] allows a burst, then a steady rate. It suits most APIs.
//   - [SlidingWindow] never admits more than n in any span of the period.
//   - [FixedWindow], [Daily], [Weekly] and [Monthly] are quotas that reset at once.
//     [Limit.From] renews the last three on a customer's own date.
//   - [LeakyBucket] spaces requests evenly by delaying them.
//   - [InFlight] bounds how many of a key's requests run at once.
//
// A [Limiter] holds up to eight limits, and counts each key against all of
// them or none:
//
//	limiter := core.MustNew(core.Config{Limits: []core.Limit{
//		core.TokenBucket(10, time.Second),
//		core.Daily(5000, nil),
//	}})
//	decision, err := limiter.Allow(ctx, account)
//
// A refusal is a [Decision], not an error, and says exactly when to retry.
// [Limiter.Wait] blocks instead. [Limiter.Reserve] charges an estimate, to be
// settled later, or takes a permit, to be released. [Limiter.Plan] gives some keys other limits over the same
// counters, and [Limiter.Usage] and [Limiter.Reset] serve support staff.
//
// A key can have members, such as the users of an organisation. [Limit.PerMember]
// counts each by itself, and [Limiter.Member] decides a member and its key in one
// step. [Limiter.Block] shuts a key or member out for a time, and [Limit.WithBan]
// does so when a limit is overrun.
//
// A [Gate] protects the server itself: it bounds how many requests run at once, and
// shares those slots fairly between keys.
//
// Counters live in a [Store]: by default a private, bounded [MemoryStore], or
// Redis (package redisstore) where replicas share a budget. Time is counted in
// whole microseconds, in integer arithmetic, so nothing drifts; time that runs
// backwards earns nothing.
package core
