package headers_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/headers"
)

// policies says of each item whether it can stand beside ours.
func policies() map[string]bool {
	return map[string]bool{
		`"api";q=100;w=60`:                      true,
		`"100-in-1min"; q=100; w=60; pk=:YQ==:`: true,
		`"api";q=123456789012345`:               true,
		`api;q=0;qu="content-bytes"`:            true,
		`"a, \"b\"; c\\";q=1;x;y=?1;z=-1.5`:     true,

		`100;w=60`: false, `100;q=100`: false, `limit=100`: false, `("a" "b");q=1`: false, ``: false,
		`"api"`: false, `"api";l=100`: false, `"a;q=1"`: false, `"api";q`: false, `"api";q=-1`: false, `"api";q=1.5`: false,
		`"api";q=1234567890123456`: false, `"api";q=1;W=60`: false, `"api";q=1;w=60s`: false, `"api" ;q=1`: false,
		`"api";q=1;pk=:a b:`: false, `"é";q=1`: false, `"a\b";q=1`: false, `"api";q=1;`: false,
	}
}

func TestItemsKeepsOnlyWhatFits(t *testing.T) {
	for item, fits := range policies() {
		want := []string{"first;q=1", "last;q=2"}
		if fits {
			want = []string{want[0], item, want[1]}
		}
		assert.Equal(t, want, headers.Items(http.Header{headers.Policy: {"first;q=1 ,\t" + item, "last;q=2"}}, headers.Policy))
	}
	assert.Equal(t, []string{"new;a=1", "old;r=1"}, headers.Items(http.Header{headers.RateLimit: {"new;a=1, old;r=1, policy;q=1"}}, headers.RateLimit))
}

func TestHasNameKnowsStringsAndTokens(t *testing.T) {
	items := []string{`"API.1m";q=1`, `api.1h;q=1`}
	assert.True(t, headers.HasName(items, "api.1m"))
	assert.True(t, headers.HasName(items, "api.1h"))
	assert.False(t, headers.HasName(items, "api"))
}
