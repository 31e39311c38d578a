package recipes

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// account is what your database knows of a user.
type account struct {
	ID              int64
	PasswordChanges int64
}

// loginKey returns the key for the account that a name has led to. That is nil if there is none.
func loginKey(a *account, name string) string {
	if a == nil { // This is limited too, or a 429 would tell which names are taken.
		return "name:" + strings.ToLower(norm.NFKC.String(strings.TrimSpace(name)))
	}
	return fmt.Sprintf("id:%d:%d", a.ID, a.PasswordChanges)
}

func login(store core.Store, clientIP keyfuncs.Func, db *database) (http.HandlerFunc, error) {
	perClient := core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(time.Hour)
	atOnce := core.InFlight(2).PerMember()
	perAccount := core.SlidingWindow(50, 15*time.Minute)
	logins := core.MustNew(core.Config{Name: "login", Store: store, Limits: []core.Limit{perClient, atOnce, perAccount}})
	checkAddress := nethttp.NewCheck(logins, nethttp.Config{
		Member:  clientIP,
		Headers: reply.NoHeaders, // do not tell a guesser how many tries are left
	})
	// A success resets only this plan. Resetting logins would also free the permits of tries that are still running.
	failures, err := logins.Plan(perClient)
	if err != nil {
		return nil, err
	}

	devices, err := logins.Plan(perClient, atOnce) // without the account's limit
	if err != nil {
		return nil, err
	}
	checkDevice := nethttp.NewCheck(devices, nethttp.Config{Member: keyfuncs.Cookie("device"), Headers: reply.NoHeaders})

	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PostFormValue("account")
		account := db.findAccount(name)
		check := checkAddress
		if hasDeviceCookie(r, account) {
			check = checkDevice
		}
		ticket, ok := check(w, r, loginKey(account, name), 1)
		if !ok {
			return
		}
		defer ticket.Release()
		if !db.passwordIs(account, r.PostFormValue("password")) {
			http.Error(w, "wrong account or password", http.StatusUnauthorized)
			return
		}
		// Give this try back, and forget this client's failures.
		ctx, client := r.Context(), failures.Member(ticket.Member())
		if err := errors.Join(ticket.Settle(ctx, 0), client.Reset(ctx, ticket.Key())); err != nil {
			log.Print(err) // Redis is down, which should not keep the user out
		}
		fmt.Fprintln(w, "welcome")
	}, nil
}

// database has one account. Like many, it finds that under several spellings.
type database struct {
	zoe      account
	password string
	hashing  time.Duration // how long it takes to check a password

	mu                     sync.Mutex
	checking, mostChecking int
}

func newDatabase() *database { return &database{zoe: account{ID: 7}, password: "right"} }

func (db *database) findAccount(name string) *account {
	if slices.Contains([]string{"zoë", "zoe", "zoe@example.com"}, strings.ToLower(norm.NFKC.String(strings.TrimSpace(name)))) {
		return &db.zoe
	}
	return nil
}

func (db *database) passwordIs(a *account, password string) bool {
	db.count(1)
	defer db.count(-1)
	time.Sleep(db.hashing)
	return a != nil && password == db.password
}

func (db *database) count(n int) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.checking += n
	db.mostChecking = max(db.mostChecking, db.checking)
}

func (db *database) changePassword(a *account, password string) {
	db.password = password
	a.PasswordChanges++
}

// hasDeviceCookie stands in for checking a cookie's signature.
func hasDeviceCookie(r *http.Request, a *account) bool {
	cookie, err := r.Cookie("device")
	return err == nil && a != nil && cookie.Value == fmt.Sprint("signed-for-", a.ID)
}

const (
	owner, stranger = "198.51.100.7", "203.0.113.9"
	right, wrong    = "account=zoe&password=right", "account=+ZOE&password=guess"
)

func device(cookie, form string) *http.Request {
	r := from(owner, form)
	r.AddCookie(&http.Cookie{Name: "device", Value: cookie})
	return r
}

func guess(h http.Handler, addr string, n int) map[int]int {
	return together(n, h, func() *http.Request { return from(addr, wrong) })
}

func TestAStrangerIsBannedAndTheOwnerIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, err := login(newStore(), keyfuncs.IP(), newDatabase())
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
		h, err := login(newStore(), keyfuncs.IP(), newDatabase())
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
		h, err := login(newStore(), keyfuncs.IP(), newDatabase())
		require.NoError(t, err)
		for n := range 10 {
			assert.Equal(t, 200, serve(h, from(owner, right)).Code)
			assert.Equal(t, map[int]int{401: 5}, guess(h, fmt.Sprint("203.0.113.", n), 5))
		}
		assert.Equal(t, 429, serve(h, from(owner, right)).Code)

		assert.Equal(t, 429, serve(h, device("signed-for-8", right)).Code)
		assert.Equal(t, 200, serve(h, device("signed-for-7", right)).Code)
		assert.Equal(t, map[int]int{401: 5, 429: 5}, together(10, h, func() *http.Request { return device("signed-for-7", wrong) }))

		time.Sleep(16 * time.Minute)
		assert.Equal(t, 200, serve(h, from(owner, right)).Code, "the account itself was never banned")
	})
}

func TestValidLoginsAtOnceStartNoBan(t *testing.T) {
	for failures := range 3 {
		synctest.Test(t, func(t *testing.T) {
			db := newDatabase()
			h, err := login(newStore(), keyfuncs.IP(), db)
			require.NoError(t, err)
			guess(h, owner, failures)
			db.hashing = 100 * time.Millisecond
			for _, valid := range []func() *http.Request{
				func() *http.Request { return from(owner, right) },
				func() *http.Request { return device("signed-for-7", right) },
			} {
				assert.Equal(t, map[int]int{200: 2, 429: 4}, together(6, h, valid))
				assert.Equal(t, map[int]int{200: 2}, together(2, h, valid))
			}
		})
	}
}

func TestValidLoginsThatKeepComingRunTwoAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		db.hashing = 20 * time.Millisecond
		h, err := login(newStore(), keyfuncs.IP(), db)
		require.NoError(t, err)
		var wg sync.WaitGroup
		for i := range 200 { // Each success comes while other tries are running.
			wg.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				assert.Contains(t, []string{"", "1"}, serve(h, from(owner, right)).Header().Get("Retry-After"), "that of a ban")
			})
		}
		wg.Wait()
		assert.Equal(t, 2, db.mostChecking)
	})
}

func TestWithoutInFlightSixValidLoginsAtOnceAreBanned(t *testing.T) {
	logins := core.MustNew(core.Config{Limits: []core.Limit{core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(time.Hour)}})
	for i := range 6 { // None of them has been given back yet.
		ticket, err := logins.Member(owner).Reserve(t.Context(), "id:7:0", 1)
		require.NoError(t, err)
		assert.Equal(t, i == 5, ticket.Decision().Blocked)
	}
}

func TestEverySpellingOfANameHasOneBudget(t *testing.T) {
	for _, spellings := range [][]string{
		{"zoë", "zoe\u0308", "ｚｏë", " ZOË", "zoe", "zoe@example.com"},
		{"chloë", "chloe\u0308", "ｃｈｌｏë", " CHLOË", "Chloë", "chloë "}, // Nobody has this name, and that does not show.
	} {
		h, err := login(newStore(), keyfuncs.IP(), newDatabase())
		require.NoError(t, err)
		var statuses []int
		for _, name := range spellings {
			statuses = append(statuses, serve(h, from(stranger, "account="+url.QueryEscape(name))).Code)
		}
		assert.Equal(t, []int{401, 401, 401, 401, 401, 429}, statuses, spellings[0])
	}
}

func TestANameCannotSpellAnAccountsKey(t *testing.T) {
	h, err := login(newStore(), keyfuncs.IP(), newDatabase())
	require.NoError(t, err)
	for range 6 {
		serve(h, from(owner, "account=id:7:0"))
	}
	assert.Equal(t, 200, serve(h, from(owner, right)).Code)
}

func TestANewPasswordUnlocksEveryAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		h, err := login(newStore(), keyfuncs.IP(), db)
		require.NoError(t, err)
		addresses := []string{owner}
		for n := range 9 {
			addresses = append(addresses, fmt.Sprint("203.0.113.", n))
		}
		for _, addr := range addresses {
			assert.Equal(t, map[int]int{401: 5, 429: 1}, guess(h, addr, 6))
		}
		require.Equal(t, 429, serve(h, from("192.0.2.1", right)).Code, "ten addresses are banned, and the account is used up")

		db.changePassword(&db.zoe, "new")
		for _, addr := range append(addresses, "192.0.2.1") {
			assert.Equal(t, 200, serve(h, from(addr, "account=zoe&password=new")).Code, addr)
		}
		assert.Equal(t, map[int]int{401: 5, 429: 1}, guess(h, stranger, 6), "the new password is guarded as the old one was")
	})
}
