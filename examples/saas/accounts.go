package main

import (
	"context"
	"net/http"
	"sync"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// These stand in for a database. An account is an organisation with users.
var (
	userOfToken = map[string]string{"key-ada": "ada", "key-amy": "amy", "key-bob": "bob"}
	orgOfUser   = map[string]string{"ada": "acme", "amy": "acme", "bob": "bigco"}
)

func newSubscriptions() *sync.Map {
	var planOfOrg sync.Map
	planOfOrg.Store("acme", "free")
	planOfOrg.Store("bigco", "pro")
	return &planOfOrg
}

func passwordIs(user, password string) bool {
	return orgOfUser[user] != "" && password == "open sesame"
}

type (
	orgKey  struct{}
	userKey struct{}
)

// authenticate stores the caller's organisation and name in the context, for keyfuncs.Value.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, ok := userOfToken[bearerToken(r)]
		if !ok {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		ctx := context.WithValue(r.Context(), orgKey{}, orgOfUser[user])
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, userKey{}, user)))
	})
}

func bearerToken(r *http.Request) string { return keyfuncs.BearerToken()(nethttp.Request(r)) }
