package fiberlimit

import (
	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core/reply"
)

// latePassesKey is where a request keeps the passes of its limiters with reply.Late.
type latePassesKey struct{}

func latePasses(c fiber.Ctx) []*adapter.Pass {
	passes, _ := c.RequestCtx().UserValue(latePassesKey{}).([]*adapter.Pass)
	return passes
}

func watchInnerLimiters(c fiber.Ctx, pass *adapter.Pass) {
	c.RequestCtx().SetUserValue(latePassesKey{}, append(latePasses(c), pass))
}

func tellOuterLimiters(c fiber.Ctx, refusal *reply.Refusal) {
	for _, pass := range latePasses(c) {
		pass.NoteRefusal(refusal)
	}
}
