package recipes

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func login(store core.Store, clientIP keyfuncs.Func) (http.HandlerFunc, error) {
	perClient := core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(time.Hour)
	perAccount := core.SlidingWindow(50, 15*time.Minute)
	logins := core.MustNew(core.Config{Name: "login", Store: store, Limits: []core.Limit{perClient, perAccount}})
	checkAddress := nethttp.NewCheck(logins, nethttp.Config{
		Key:     clientIP, // for a form that names no account
		Member:  clientIP,
		Headers: reply.NoHeaders, // do not tell a guesser how many tries are left
	})

	devices, err := logins.Plan(perClient) // without the account's limit
	if err != nil {
		return nil, err
	}
	checkDevice := nethttp.NewCheck(devices, nethttp.Config{Member: keyfuncs.Cookie("device"), Headers: reply.NoHeaders})

	return func(w http.ResponseWriter, r *http.Request) {
		// Every spelling that reaches one account must be one key.
		account := strings.ToLower(strings.TrimSpace(r.PostFormValue("account")))
		check := checkAddress
		if hasDeviceCookie(r, account) {
			check = checkDevice
		}
		ticket, ok := check(w, r, account, 1)
		if !ok {
			return
		}
		if !passwordIs(account, r.PostFormValue("password")) {
			http.Error(w, "wrong account or password", http.StatusUnauthorized)
			return
		}
		// Give this try back, and forget this client's failures.
		ctx, client := r.Context(), logins.Member(ticket.Member())
		if err := errors.Join(ticket.Settle(ctx, 0), client.Reset(ctx, ticket.Key())); err != nil {
			log.Print(err) // Redis is down, which should not keep the user out
		}
		fmt.Fprintln(w, "welcome")
	}, nil
}

func passwordIs(account, password string) bool { return account == "ada" && password == "right" }

// hasDeviceCookie stands in for checking a cookie's signature.
func hasDeviceCookie(r *http.Request, account string) bool {
	cookie, err := r.Cookie("device")
	return err == nil && cookie.Value == "signed-for-"+account
}

const (
	owner, stranger = "198.51.100.7", "203.0.113.9"
	right, wrong    = "account=ada&password=right", "account=+ADA&password=guess"
)

func guess(h http.Handler, addr string, n int) map[int]int {
	return together(n, h, func() *http.Request { return from(addr, wrong) })
}

func TestAStrangerIsBannedAndTheOwnerIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, err := login(newStore(), keyfuncs.IP())
		require.NoError(t, err)
		assert.Equal(t, map[int]int{401: 5, 429: 195}, guess(h, stranger, 200))
		assert.Equal(t, 200, serve(h, from(owner, right)).Code)
		assert.Equal(t, 401, serve(h, from(stranger, "account=bob")).Code, "the ban covers one account")

		time.Sleep(59 * time.Minute)
		assert.Equal(t, "60", serve(h, from(stranger, right)).Header().Get("Retry-After"))
		time.Sleep(time.Minute)
		assert.Equal(t, 401, serve(h, from(stranger, wrong)).Code, "trying did not extend the ban")
	})
}

func TestASuccessIsFreeAndForgetsOnlyItsOwnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, err := login(newStore(), keyfuncs.IP())
		require.NoError(t, err)
		for range 12 {
			assert.Equal(t, map[int]int{401: 4}, guess(h, owner, 4))
			assert.Equal(t, 200, serve(h, from(owner, right)).Code)
		}
		assert.Equal(t, map[int]int{401: 2, 429: 3}, guess(h, stranger, 5), "the account still holds 48 failures")
	})
}

func TestTenAddressesLockOutAllButAKnownDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, err := login(newStore(), keyfuncs.IP())
		require.NoError(t, err)
		for n := range 10 {
			assert.Equal(t, 200, serve(h, from(owner, right)).Code)
			assert.Equal(t, map[int]int{401: 5}, guess(h, fmt.Sprint("203.0.113.", n), 5))
		}
		assert.Equal(t, 429, serve(h, from(owner, right)).Code)

		device := func(cookie, form string) *http.Request {
			r := from(owner, form)
			r.AddCookie(&http.Cookie{Name: "device", Value: cookie})
			return r
		}
		assert.Equal(t, 429, serve(h, device("signed-for-bob", right)).Code)
		assert.Equal(t, 200, serve(h, device("signed-for-ada", right)).Code)
		assert.Equal(t, map[int]int{401: 5, 429: 5}, together(10, h, func() *http.Request { return device("signed-for-ada", wrong) }))

		time.Sleep(16 * time.Minute)
		assert.Equal(t, 200, serve(h, from(owner, right)).Code, "the account itself was never banned")
	})
}
