// Package redisstore keeps counters in Redis or Valkey, so that all replicas of
// a service share one budget:
//
//	limiter := core.MustNew(core.Config{
//		Name:   "api",
//		Limits: []core.Limit{core.TokenBucket(100, time.Minute)},
//		Store:  redisstore.New(client, redisstore.Config{}),
//	})
//
// It makes the same decisions as the memory store, each in one atomic script on
// the server's clock, through a single server, Sentinel, Cluster or Ring.
// Redis holds a SHA-256 digest of each key and member, never their text.
//
// A call takes one round trip, and waits for it no longer than [Config.Timeout]. While a server
// fails, [core.Config.OnStoreError] says who decides, and for that the store counts the replicas.
// docs/redis.md says how to run it, and has the stored format.
//
// # The way of a call
//
// This package turns a step into a script's arguments, and the reply into a result. It has no lock. On
// the way it uses two others, which do not know each other: internal/clients keeps a record of each
// key, and internal/pipe talks to each server. Their comments give the rules and the bounds.
//
//  1. If the key is flooding, and the deny cache in its record refuses this call too, the call
//     ends here (denycache.go).
//  2. The call waits for one of the key's slots, which limit how many of its calls are sent at once.
//  3. If the circuit breaker of the key's server is open, the call fails at once.
//  4. It joins the next batch, which is one pipeline through the client's hooks and pool (operation.go).
//  5. Redis runs the script (lua/), which replies with the counters as it found them. They update the
//     key's record, and the Go algorithms run on them to work out the waits (replay.go, counter.go).
//
// The caller waits at steps 2 to 5 for one Timeout in all. If it gives up, the batch goes on without
// it, and gives back any permits that the call took (latepermits.go). Each call is a script of its own, on
// the names of one hash tag, which works alike on a single server, a Cluster and a sharding proxy.
//
// # Sending again
//
// A script that may have run is never sent again. So a decision that timed out may still have been
// counted, but never twice. One that certainly did not run is sent again within the Timeout:
//
//   - After NOSCRIPT, with the script's source.
//   - After the service's own commands have filled the pool, 5 ms later.
//   - After READONLY, as in a failover behind one DNS name, once the pool's old connections are dropped.
//   - After TRYAGAIN, while a cluster moves a slot, with placeholders for missing counters (migrate.go).
//     That takes three redirections, before each of which go-redis sleeps for 10 to 30 ms, so lower
//     the client's MinRetryBackoff if such calls time out.
//
// # What go-redis adds
//
// A new replica's calls wait until a cluster's client has read the slots, from one of its addresses at
// random. If that is dead, the first calls may fail. If it is frozen, they wait for the client's ReadTimeout: on v9.24
// unless ContextTimeoutEnabled is set, and on v9.22 with ReadOnly, RouteRandomly or RouteByLatency. On v9.22,
// dial_timeout=0 in a URL makes every dial time out at once.
package redisstore
