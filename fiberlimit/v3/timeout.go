package fiberlimit

import (
	"context"
	"reflect"

	"github.com/valyala/fasthttp"
)

// outerTimeout returns a context that ends when Fiber's timeout middleware, further out, answers in the
// handler's place. Without such middleware it never ends. ctx is the request's context.
//
// A deadline alone does not tell, since the handler still answers after one that other middleware set. Nor
// does IsAbandoned, which is set only some time after the deadline has woken the handler.
func outerTimeout(ctx context.Context, native *fasthttp.RequestCtx) context.Context {
	found := context.Background()
	if _, ok := ctx.Deadline(); ok {
		native.VisitUserValuesAll(func(key, value any) {
			if own, ok := value.(context.Context); ok && reflect.TypeOf(key).PkgPath() == "github.com/gofiber/fiber/v3/middleware/timeout" {
				found = own
			}
		})
	}
	return found
}
