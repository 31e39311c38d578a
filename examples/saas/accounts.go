package main

import (
	"context"
	"net/http"
	"sync"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// accounts stands in for a database.
type accounts struct {
	byToken map[string]string

	mu    sync.Mutex
	plans map[string]string
}

func newAccounts() *accounts {
	return &accounts{
		byToken: map[string]string{"key-ada": "ada", "key-bob": "bob", "key-eve": "eve"},
		plans:   map[string]string{"ada": "free", "bob": "pro", "eve": "enterprise"},
	}
}

func (a *accounts) plan(account string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.plans[account]
}

func (a *accounts) setPlan(account, plan string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.plans[account] = plan
}

func (a *accounts) passwordIs(account, password string) bool {
	return a.plan(account) != "" && password == "open sesame"
}

type accountKey struct{}

// authenticate stores the caller's account in the context, for keyfuncs.Value.
func (a *accounts) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		account, ok := a.byToken[bearerToken(r)]
		if !ok {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, account)))
	})
}

func bearerToken(r *http.Request) string { return keyfuncs.BearerToken()(nethttp.Request(r)) }
