package main

import (
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/sluice/sluice/nethttp"
)

// login allows an account five failures. Each try is counted before the
// password is checked, so parallel guesses cannot slip past.
func (s *service) login() http.Handler {
	check := nethttp.NewCheck(s.logins, nethttp.Config{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Every spelling that reaches one account must be one key.
		account := strings.ToLower(strings.TrimSpace(r.PostFormValue("account")))
		ticket, ok := check(w, r, account, 1)
		if !ok {
			return
		}
		if !s.accounts.passwordIs(account, r.PostFormValue("password")) {
			http.Error(w, "wrong account or password", http.StatusUnauthorized)
			return
		}
		if err := s.logins.Reset(r.Context(), ticket.Key()); err != nil {
			log.Print(err)
		}
		fmt.Fprintln(w, "welcome")
	})
}
