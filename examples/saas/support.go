package main

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// support answers "why is this customer blocked?", and unblocks them.
func (s *service) support() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /support/{account}", s.showUsage)
	mux.HandleFunc("DELETE /support/{account}", s.unblock)
	mux.HandleFunc("PUT /support/{account}/plan/{plan}", s.changePlan)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := bearerToken(r)
		if token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(s.supportToken)) != 1 {
			http.Error(w, "support only", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// limitersOf includes the account's own plan: Usage and Reset cover the
// receiver's limits.
func (s *service) limitersOf(account string) []*core.Limiter {
	return []*core.Limiter{cmp.Or(s.plans[s.accounts.plan(account)], s.plans["free"]), s.tokens, s.logins}
}

func (s *service) showUsage(w http.ResponseWriter, r *http.Request) {
	account := r.PathValue("account")
	var report strings.Builder
	for _, limiter := range s.limitersOf(account) {
		usage, err := limiter.Usage(r.Context(), account)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		for _, u := range usage {
			fmt.Fprintf(&report, "%s.%s: %d of %d left, all back in %v\n",
				limiter.Name(), u.Name, u.Remaining, u.Limit, u.ResetAfter.Round(time.Second))
		}
	}
	fmt.Fprint(w, report.String())
}

func (s *service) unblock(w http.ResponseWriter, r *http.Request) {
	account := r.PathValue("account")
	for _, limiter := range s.limitersOf(account) {
		if err := limiter.Reset(r.Context(), account); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *service) changePlan(w http.ResponseWriter, r *http.Request) {
	account, plan := r.PathValue("account"), r.PathValue("plan")
	if s.accounts.plan(account) == "" || s.plans[plan] == nil {
		http.Error(w, "no such account or plan", http.StatusNotFound)
		return
	}
	s.accounts.setPlan(account, plan)
	w.WriteHeader(http.StatusNoContent)
}
