package recipes

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/core/topkeys"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestListingTheMostRefused(t *testing.T) {
	limits := []core.Limit{core.FixedWindow(1, time.Hour).PerMember()}
	top := topkeys.New(20)
	limiter := core.MustNew(core.Config{Name: "api", Limits: limits, Observe: top.Observe})

	listRefused := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		for _, e := range top.Top() {
			fmt.Fprintf(w, "%d %s %q %q\n", e.Refused, e.Limiter, e.Key, e.Member)
		}
	}

	for user, requests := range map[string]int{"ada": 10, "amy": 1, "new\nline": 3} {
		for range requests {
			_, err := limiter.Member(user).Allow(t.Context(), "acme")
			require.NoError(t, err)
		}
	}
	assert.Equal(t, `9 api "acme" "ada"`+"\n"+`2 api "acme" "new\nline"`+"\n",
		serve(http.HandlerFunc(listRefused), as("", "")).Body.String())
}

func explain(ctx context.Context, w io.Writer, plan *core.Limiter, key, member string) error {
	usage, err := plan.Member(member).Usage(ctx, key)
	for _, u := range usage {
		fmt.Fprintf(w, "%s: %d of %d used, all back in %v, blocked for %v\n",
			u.Name, u.Used, u.Limit, u.ResetAfter, u.BlockedFor)
	}
	return err
}

func TestExplainingARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := core.MustNew(core.Config{Limits: []core.Limit{
			core.Daily(100, nil), core.FixedWindow(2, time.Minute).PerMember().WithBan(time.Hour),
		}})
		for range 3 {
			_, err := plan.Member("ada").Allow(t.Context(), "acme")
			require.NoError(t, err)
		}
		var text strings.Builder
		require.NoError(t, explain(t.Context(), &text, plan, "acme", "ada"))
		assert.Equal(t, "day: 2 of 100 used, all back in 24h0m0s, blocked for 1h0m0s\n"+
			"1m-member: 2 of 2 used, all back in 1m0s, blocked for 1h0m0s\n", text.String())
	})
}

func TestBlockingAndUnblocking(t *testing.T) {
	t.Run("memory", func(t *testing.T) { blockAndUnblock(t, newStore()) })
	t.Run("redis", func(t *testing.T) {
		blockAndUnblock(t, redisstore.New(testredis.Start(t).Client(t), redisstore.Config{Timeout: 10 * time.Second}))
	})
}

func blockAndUnblock(t *testing.T, store core.Store) {
	ctx := t.Context()
	api := core.MustNew(core.Config{Name: "api", Store: store, Limits: []core.Limit{core.FixedWindow(100, time.Hour)}})
	admitted := func() (users []string) {
		for _, user := range []string{"ada", "amy"} {
			d, err := api.Member(user).Allow(ctx, "acme")
			require.NoError(t, err)
			if d.Allowed {
				users = append(users, user)
			}
		}
		return users
	}
	used := func() int64 {
		usage, err := api.Usage(ctx, "acme")
		require.NoError(t, err)
		return usage[0].Used
	}

	err := api.Member("ada").Block(ctx, "acme", time.Hour) // one user
	require.NoError(t, err)
	assert.Equal(t, []string{"amy"}, admitted())

	err = api.Block(ctx, "acme", 24*time.Hour) // the whole organisation
	require.NoError(t, err)
	assert.Empty(t, admitted())

	require.NoError(t, liftBlockOnly(ctx, api, "acme", ""))
	assert.Equal(t, int64(1), used())
	assert.Equal(t, []string{"amy"}, admitted())

	require.NoError(t, api.Reset(ctx, "acme"))
	assert.Zero(t, used())
	assert.Equal(t, []string{"amy"}, admitted(), "a key's Reset does not reach a named member")

	require.NoError(t, api.Member("ada").Reset(ctx, "acme"))
	assert.Equal(t, int64(1), used(), "nor a member's Reset the key")
	assert.Equal(t, []string{"ada", "amy"}, admitted())
}

func TestTheLogIsBoundedAndHoldsNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		secret := []byte("made up for this test")
		limiter := core.MustNew(core.Config{
			Limits:  []core.Limit{core.FixedWindow(1, time.Hour)},
			Observe: logRefusals(slog.New(slog.NewTextHandler(&out, nil)), secret),
		})
		send := func(key string, n int) (lines int) {
			for range n {
				_, err := limiter.Member("hidden-user").Allow(t.Context(), key)
				require.NoError(t, err)
			}
			return strings.Count(out.String(), "\n")
		}
		assert.Zero(t, send("hidden-admitted", 1))
		assert.Equal(t, 1, send("hidden-flood", 1000))
		for i := range 1000 {
			send(fmt.Sprint("hidden-", i), 2)
		}
		assert.Equal(t, 60, send("hidden-flood", 1))
		time.Sleep(time.Minute)
		assert.Equal(t, 61, send("hidden-flood", 1000))
		assert.NotContains(t, out.String(), "hidden")
		assert.Contains(t, out.String(), "key="+fingerprint(secret, "hidden-flood"))
	})
}
