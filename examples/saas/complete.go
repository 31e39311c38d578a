package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// complete is limited in requests and in tokens. It is charged an estimate,
// and settles once it knows the true number: here, a token a word.
func (s *service) complete() http.Handler {
	limit := nethttp.NewWithConfig(s.tokens, nethttp.Config{
		Key:        keyfuncs.Value(accountKey{}),
		Cost:       func(*http.Request) int64 { return 200 },
		KeepTicket: true,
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
