package main

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice/sluice/core"
)

// support tells who is refused and why, and blocks and unblocks them.
func (s *service) support() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /support/refused", s.listRefused)
	mux.Handle("GET /support/usage", s.forClient(showUsage))
	mux.Handle("POST /support/block", s.forClient(block))
	mux.Handle("POST /support/unblock", s.forClient(unblock))
	mux.HandleFunc("PUT /support/plan/{org}/{plan}", s.changePlan)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := bearerToken(r)
		if token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(s.supportToken)) != 1 {
			http.Error(w, "support only", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// listRefused names each client by the query that the other endpoints take. That
// also escapes the keys, which clients choose.
func (s *service) listRefused(w http.ResponseWriter, _ *http.Request) {
	for _, e := range s.refused.Top() {
		fmt.Fprintln(w, e.Refused, url.Values{"limiter": {e.Limiter}, "key": {e.Key}, "member": {e.Member}}.Encode())
	}
}

// forClient runs do for the query's limiter, key and member. Without a member, do
// acts on the whole key.
func (s *service) forClient(do func(http.ResponseWriter, *http.Request, *core.Limiter, string) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limiter, key := s.limiters[r.FormValue("limiter")], r.FormValue("key")
		if limiter == nil || key == "" {
			http.Error(w, "name a limiter (address, api, login or tokens) and a key", http.StatusBadRequest)
			return
		}
		if limiter.Name() == "api" {
			limiter = s.planOf(key) // Usage and Reset cover only the receiver's limits
		}
		switch err := do(w, r, limiter.Member(r.FormValue("member")), key); {
		case errors.Is(err, core.ErrUnavailable):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
}

func showUsage(w http.ResponseWriter, r *http.Request, limiter *core.Limiter, key string) error {
	usage, err := limiter.Usage(r.Context(), key)
	for _, u := range usage {
		fmt.Fprintf(w, "%s: %d of %d used, all back in %v, blocked for %v\n",
			u.Name, u.Used, u.Limit, u.ResetAfter.Round(time.Second), u.BlockedFor.Round(time.Second))
	}
	return err
}

func block(_ http.ResponseWriter, r *http.Request, limiter *core.Limiter, key string) error {
	d, err := time.ParseDuration(r.FormValue("for"))
	if err != nil {
		return err
	}
	return limiter.Block(r.Context(), key, d)
}

// unblock also forgets what the client has used. It shows what is left, since a
// user stays blocked while their whole organisation is.
func unblock(w http.ResponseWriter, r *http.Request, limiter *core.Limiter, key string) error {
	if err := limiter.Reset(r.Context(), key); err != nil {
		return err
	}
	return showUsage(w, r, limiter, key)
}

func (s *service) changePlan(w http.ResponseWriter, r *http.Request) {
	org, plan := r.PathValue("org"), r.PathValue("plan")
	if _, ok := s.subscriptions.Load(org); !ok || s.plans[plan] == nil {
		http.Error(w, "no such organisation or plan", http.StatusNotFound)
		return
	}
	s.subscriptions.Store(org, plan)
}
