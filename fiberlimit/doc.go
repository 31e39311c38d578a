// Package fiberlimit limits requests to Fiber v2 handlers:
//
//	app.Use(fiberlimit.New(core.TokenBucket(100, time.Minute)))
//
// That gives each client address 100 requests a minute, on the routes that are
// added after it. A request over the limit gets 429 with Retry-After, and never
// reaches the handler. Use [NewWithConfig] to count by something else, and
// [NewCheck] for keys and costs that sit in the body.
//
// A [core.Gate], which protects an overloaded server, is mounted in the same way, after the limits.
//
// Keys may be Fiber's reused strings: whatever is kept is copied first.
//
// Fiber cannot tell that a client left. So a request that a leaky bucket holds
// reaches its handler regardless, unless its UserContext ends.
//
// A handler that replaces the whole response, as Fiber's proxy does, drops the
// rate-limit headers with those of all other middleware, unless [reply.Late] is set.
//
// # Where a request ends early or late
//
// A request holds its slot and its permits until its reply or stream has ended. A hijacked connection
// holds only the permits, until it is closed. The middleware cannot see the end in these set-ups:
//
//   - A stream writer goes on after a HEAD request, or after its client has left, or runs under
//     adaptor.FiberApp. Take the permit with [NewCheck] or the slot with [core.Gate.Enter], and
//     defer its release inside the writer.
//   - fasthttp drops a stream or an upgrade unsent, after a timeout further out or on a closed
//     connection. It then ends at the next garbage collection, so keep streams away from a gate.
//   - Under KeepHijackedConns, a close is noticed up to a second late. If a listener or MaxConnsPerIP
//     hides the socket, the request ends when the hijack's handler returns, so wait in that.
//   - timeout.New inside the limiter or gate ends the request at the timeout. Mount it outside.
//
// But mount a timeout inside a limiter that has Config.Count. Further out, Count never sees its status,
// and it never sees the further errors that it was told to take for timeouts.
package fiberlimit
