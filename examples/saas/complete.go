package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// complete limits an organisation's tokens and running completions, and each user's requests. It is
// charged an estimate, and settles once it knows the true number: here, a token a word.
func (s *service) complete() http.Handler {
	limiter := s.newLimiter("tokens",
		core.FixedWindow(1000, time.Minute).Named("tokens"),
		core.InFlight(2).Named("running"),
		core.TokenBucket(20, time.Minute).PerMember().PerRequest().Named("requests"))
	limit := nethttp.NewWithConfig(limiter, nethttp.Config{
		Key:        keyfuncs.Value(orgKey{}),
		Member:     keyfuncs.Value(userKey{}),
		Cost:       func(*http.Request) int64 { return 200 },
		KeepTicket: true,
		Headers:    reply.PerLimit, // X-RateLimit-Remaining-Tokens, -Remaining-Requests and so on
	})
	return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, "the prompt cannot be read, or is over 1 MiB", http.StatusBadRequest)
			return
		}
		tokens := int64(len(strings.Fields(string(prompt))))
		if err := nethttp.Ticket(r).Settle(r.Context(), max(tokens, 1)); err != nil {
			log.Print(err)
		}
		fmt.Fprintln(w, tokens, "tokens")
	}))
}
