package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheReadmeShowsThisProgramsReplies(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, time.December, 26, 8, 38, 35, 5e8, time.UTC))) // the README's Date
		handler := routes()
		get := func() *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			return w
		}
		for range 3 {
			assert.Equal(t, "hello\n", get().Body.String())
		}
		refusal := get()
		require.Equal(t, http.StatusTooManyRequests, refusal.Code)
		assert.Contains(t, string(readme), "\n\n"+refusal.Body.String())
		for name := range refusal.Header() {
			assert.Contains(t, string(readme), "\n"+name+": "+refusal.Header().Get(name)+"\n")
		}
	})
}
