// Package reply is what a limited client is told: the rate-limit headers, and
// the refusal with its body. Most programs only pick a style,
//
//	ginlimit.Config{Headers: reply.XRateLimit | reply.IETF}
//
// or receive a [Refusal] in an adapter's OnRefused. The rest is for
// package adapter, and for adapters that are built on it.
//
// Every span is rounded up to whole seconds, so that a client that waits as
// long as it is told is never early. No key and no error text is ever sent.
package reply
