package fiberlimit

import (
	"context"
	"io"
	"runtime"
	"time"
	"weak"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/adapter"
)

// prolong keeps a request from ending when c.Next returns, if it really goes on. ctx is the
// context that the request had on its way in.
func prolong(ctx context.Context, c fiber.Ctx, native *fasthttp.RequestCtx, pass *adapter.Pass) {
	timedOut := func() bool { return native.LastTimeoutErrorResponse() != nil }
	switch {
	case !pass.Holds():
	case ctx.Err() == nil && c.IsAbandoned() && timedOut():
		// Timeout middleware further in has answered, and the handler may still run. Only for its own
		// type of context does Fiber show when that ends.
		if own, ok := c.(*fiber.DefaultCtx); ok {
			closeAfterHandler(weak.Make(own), native, pass.Prolong())
		}
	case (native.IsBodyStream() || native.Hijacked()) && native.ConnRequestNum() > 0 && !timedOut():
		if native.Hijacked() {
			pass.Hijacked()
		}
		// A fasthttp server closes the values in Locals when either has ended. But it closes nothing
		// after a timeout, and under Fiber's adaptor for net/http there is no such server.
		rest := pass.Prolong()
		end := rest
		if native.Hijacked() && c.App().Server().KeepHijackedConns { // The server leaves the connection open.
			end = adapter.AfterClose(native.Conn(), rest)
		}
		c.Locals(rest, end) // The key is its own, since several passes may hold something.
	}
}

// closeAfterHandler polls for Fiber to take an abandoned context back, which it does once the
// handler has returned. A poll misses that if an event stream reuses the context at once, since
// that abandons it too. So it falls back on the collection of native, which is never reused.
// The pointer is weak because a context can keep a native one from being collected.
func closeAfterHandler(c weak.Pointer[fiber.DefaultCtx], native *fasthttp.RequestCtx, rest io.Closer) {
	runtime.AddCleanup(native, func(rest io.Closer) { go rest.Close() }, rest)
	abandoned := func() bool {
		c := c.Value()
		return c != nil && c.IsAbandoned()
	}
	go func() {
		for pause := time.Millisecond; abandoned(); pause = min(pause+pause/10, time.Second) {
			time.Sleep(pause)
		}
		rest.Close()
	}()
}
