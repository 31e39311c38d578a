package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// login bans an address from a user's account after five failures. The user can still
// log in from elsewhere, unless ten addresses together use up the account's 50.
func (s *service) login(clientIP keyfuncs.Func) (http.Handler, error) {
	perClient := core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(time.Hour)
	logins := s.newLimiter("login", perClient,
		core.InFlight(2).PerMember(), // A try counts while it runs, so six valid ones at once would start a ban.
		core.SlidingWindow(50, 15*time.Minute))
	// A success resets only this plan. Resetting logins would also free the permits of tries that are still running.
	failures, err := logins.Plan(perClient)
	if err != nil {
		return nil, err
	}
	check := nethttp.NewCheck(logins, nethttp.Config{Key: clientIP, Member: clientIP, Headers: reply.NoHeaders})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The key is the very name that is looked up, so every spelling of it has one budget.
		user := strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
		ticket, ok := check(w, r, user, 1) // before the password, so that parallel guesses count
		if !ok {
			return
		}
		defer ticket.Release()
		if !passwordIs(user, r.PostFormValue("password")) {
			http.Error(w, "wrong user or password", http.StatusUnauthorized)
			return
		}
		// Give this try back, and forget this address's failures.
		ctx := r.Context()
		if err := errors.Join(ticket.Settle(ctx, 0), failures.Member(ticket.Member()).Reset(ctx, ticket.Key())); err != nil {
			log.Print(err)
		}
		fmt.Fprintln(w, "welcome")
	}), nil
}
