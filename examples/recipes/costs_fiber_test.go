package recipes

import (
	"bufio"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/keyfuncs"
)

func streamInFiber(stream func(*bufio.Writer) int64) fiber.Handler {
	return func(c *fiber.Ctx) error {
		ticket := fiberlimit.Ticket(c) // here, and never inside the stream writer
		c.Response().SetBodyStreamWriter(func(w *bufio.Writer) {
			used := stream(w) // which should stop when w.Flush fails: the client has left
			if err := ticket.Settle(context.Background(), max(used, 1)); err != nil {
				log.Print(err)
			}
		})
		return nil
	}
}

func TestFiberSettlesAfterItsStream(t *testing.T) {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(1000, time.Hour)}})
	app := fiber.New()
	app.Use(fiberlimit.NewWithConfig(limiter, fiberlimit.Config{Key: keyfuncs.Global(), KeepTicket: true}))
	app.Get("/", streamInFiber(func(w *bufio.Writer) int64 {
		n, _ := w.WriteString("seven b")
		return int64(n)
	}))
	res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), -1)
	require.NoError(t, err)
	defer res.Body.Close()
	_, err = io.ReadAll(res.Body)
	require.NoError(t, err)

	usage, err := limiter.Usage(t.Context(), "global")
	require.NoError(t, err)
	assert.EqualValues(t, 7, usage[0].Used)
}
