// Package waiting keeps the order among callers who wait, on one replica. It calls no
// store: it says who may do that, and when.
//
// A caller can have to wait twice. [Queues] holds those whom a limit has not yet
// admitted, first come first served. [Turns] holds those whom a leaky bucket has
// admitted, until their time comes.
//
// Neither runs a goroutine of its own while it waits, and both keep only hashes of keys.
package waiting
