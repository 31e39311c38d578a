package keyfuncs_test

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func TestPartsOfARequest(t *testing.T) {
	native := httptest.NewRequest(http.MethodGet, "/users/1?key=a%20b&key=c", nil)
	native.Header.Set("X-Api-Key", "k")
	native.Header.Set("Cookie", "other=1; session=s")
	r := nethttp.Request(native)

	assert.Equal(t, "k", keyfuncs.Header("x-api-key")(r))
	assert.Equal(t, "a b", keyfuncs.Query("key")(r))
	assert.Equal(t, "s", keyfuncs.Cookie("session")(r))
	assert.Equal(t, "global", keyfuncs.Global()(r))
	assert.Equal(t, "/", keyfuncs.Route()(r))
	native.Pattern = "/users/{id}"
	assert.Equal(t, "/users/{id}", keyfuncs.Route()(r))

	for _, absent := range []keyfuncs.Func{keyfuncs.Header("X"), keyfuncs.Query("x"), keyfuncs.Cookie("x"), keyfuncs.Value("x")} {
		assert.Empty(t, absent(r))
	}
	assert.Panics(t, func() { keyfuncs.Header("X-Api-Key:") })
}

func TestBearerToken(t *testing.T) {
	for value, want := range map[string]string{
		"Bearer abc": "abc", "bEARER   abc ": "abc", "Bearer\tabc": "abc", "\t Bearer abc": "abc",
		"Bearer ": "", "Bearer": "", "Bearerabc": "", "Digest abc": "", "": "",
	} {
		assert.Equal(t, want, keyfuncs.BearerToken()(from(proxy, "Authorization: "+value)), "%q", value)
	}
}

func TestValue(t *testing.T) {
	type (
		key       struct{}
		accountID uint16
		name      string
	)
	for value, want := range map[any]string{
		"a": "a", name("b"): "b", -7: "-7", accountID(8): "8", netip.IPv6Loopback(): "::1",
		(*url.URL)(nil): "", 1.5: "", struct{}{}: "", true: "",
		42.0: "42", 1234567890123.0: "1234567890123", float64(1 << 53): "", float32(1 << 24): "", math.Inf(1): "", json.Number("9"): "9",
		new("c"): "c", new(new(int64(3))): "3", new([]byte("d")): "d", (*string)(nil): "",
	} {
		ctx := context.WithValue(t.Context(), key{}, value)
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		assert.Equal(t, want, keyfuncs.Value(key{})(nethttp.Request(r)), "%T", value)
	}
}

func is(key string) keyfuncs.Func { return func(keyfuncs.Request) string { return key } }

func TestJoin(t *testing.T) {
	r := from(proxy)
	assert.Equal(t, "a|b", keyfuncs.Join(is("a"), is("b"))(r))
	assert.Equal(t, `a\|b|c`, keyfuncs.Join(is("a|b"), is("c"))(r))
	assert.Equal(t, `a\\|b\|c`, keyfuncs.Join(is(`a\`), is("b|c"))(r))
	assert.Empty(t, keyfuncs.Join(is("a"), is(""))(r))
	assert.Panics(t, func() { keyfuncs.Join() })
}

func TestFirstOf(t *testing.T) {
	r := from(proxy)
	assert.Equal(t, "a", keyfuncs.FirstOf(is("a"), is("b"))(r))
	assert.Equal(t, "~2:b", keyfuncs.FirstOf(is(""), is("b"))(r))
	assert.Equal(t, "~1:~2:b", keyfuncs.FirstOf(is("~2:b"), is("b"))(r))
	assert.Empty(t, keyfuncs.FirstOf(is(""), is(""))(r))
	assert.Panics(t, func() { keyfuncs.FirstOf(is("a"), nil) })
}

type fromElsewhere struct{ keyfuncs.Request }

func (fromElsewhere) Peer() netip.Addr { return netip.MustParseAddr("192.0.2.9") }

func TestWrappedRequest(t *testing.T) {
	r := from(proxy, "X-Forwarded-For: 198.51.100.7")
	wrapped := struct{ keyfuncs.Request }{r}
	for _, key := range []keyfuncs.Func{keyfuncs.IP(), keyfuncs.Route(), keyfuncs.MustClientIP(trusting("private"))} {
		assert.Equal(t, key(r), key(wrapped))
	}
	assert.Equal(t, "192.0.2.9", keyfuncs.IP()(fromElsewhere{r}))
	assert.Equal(t, "192.0.2.9", keyfuncs.MustClientIP(trusting("private"))(fromElsewhere{r}))
}
