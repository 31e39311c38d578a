package fiberlimit

import (
	"io"
	"runtime"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/adapter"
)

// prolong keeps a request from ending when c.Next returns, if it really goes on.
func prolong(c fiber.Ctx, native *fasthttp.RequestCtx, pass *adapter.Pass) {
	timedOut := func() bool { return native.LastTimeoutErrorResponse() != nil }
	switch {
	case !pass.Holds():
	case c.IsAbandoned() && timedOut():
		// Timeout middleware has answered, and the handler may still run. Only for its own
		// type of context does Fiber show when that ends.
		if _, own := c.(*fiber.DefaultCtx); own {
			closeAfterHandler(c, native, pass.Prolong())
		}
	case (native.IsBodyStream() || native.Hijacked()) && !timedOut():
		// fasthttp closes the values in Locals when either has ended. But after a timeout
		// it sends neither, and closes nothing.
		rest := pass.Prolong()
		c.Locals(rest, rest) // It is its own key, since several passes may hold something.
	}
}

// closeAfterHandler watches for Fiber to take an abandoned context back, which it does once the
// handler has returned. A look can miss that, if another request abandons the same context at
// once. So it also goes by the garbage collector, which is slower but misses nothing.
func closeAfterHandler(c fiber.Ctx, native *fasthttp.RequestCtx, rest io.Closer) {
	runtime.AddCleanup(native, func(rest io.Closer) { go rest.Close() }, rest)
	go func() {
		// The watch has an end, because it keeps c, and so native, from being collected.
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			if !c.IsAbandoned() {
				rest.Close()
				return
			}
		}
	}()
}
