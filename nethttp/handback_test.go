package nethttp_test

import (
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func keepingTicket(next http.Handler) http.Handler {
	return nethttp.NewWithConfig(core.FixedWindow(9, time.Hour), nethttp.Config{KeepTicket: true})(next)
}

func TestRouteGetsBackButTheTicketDoesNot(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}/files/{path...}", http.NotFoundHandler())
	r := httptest.NewRequest(http.MethodGet, "/users/7/files/a/b", nil)
	keepingTicket(keepingTicket(mux)).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "GET /users/{id}/files/{path...}", r.Pattern)
	assert.Equal(t, []string{"7", "a/b"}, []string{r.PathValue("id"), r.PathValue("path")})
	assert.Nil(t, nethttp.Ticket(r))
}

func TestRouteGetsBackInTheFormThatChiGivesIt(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	keepingTicket(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		r.Pattern = "/{year:[0-9]{4}}-{month}/*"
		r.SetPathValue("year", "2027")
		r.SetPathValue("month", "01")
		r.SetPathValue("*", "rest")
	})).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, []string{"2027", "01", "rest"}, []string{r.PathValue("year"), r.PathValue("month"), r.PathValue("*")})
}

// This fails when a new version of Go adds a field.
func TestEveryFieldOfAServersRequestGetsBack(t *testing.T) {
	for field := range reflect.TypeFor[http.Request]().Fields() {
		if onlyForClients := field.Name == "GetBody" || field.Name == "Cancel" || field.Name == "Response"; onlyForClients || !field.IsExported() {
			continue
		}
		r := httptest.NewRequest(http.MethodPost, "https://example.com/", strings.NewReader("body"))
		r.Close, r.TransferEncoding, r.Pattern = true, []string{"chunked"}, "/"
		assert.Error(t, r.ParseMultipartForm(1)) // which still makes Form and PostForm
		r.MultipartForm = new(multipart.Form)
		value := reflect.ValueOf(r).Elem().FieldByIndex(field.Index)
		keepingTicket(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.False(t, value.IsZero(), field.Name)
			reflect.ValueOf(r).Elem().FieldByIndex(field.Index).SetZero()
		})).ServeHTTP(httptest.NewRecorder(), r)
		assert.True(t, value.IsZero(), field.Name)
	}
}

func TestAContextThatIsSetInPlaceGetsBack(t *testing.T) {
	type user struct{}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	keepingTicket(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		*r = *r.WithContext(context.WithValue(r.Context(), user{}, "ada"))
	})).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "ada", r.Context().Value(user{}))
}

func TestABodyNeedNotBeComparable(t *testing.T) {
	type body struct {
		io.ReadCloser
		_ func()
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Body = body{ReadCloser: r.Body}
	assert.NotPanics(t, func() { keepingTicket(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r) })
}

// The race detector is the judge of this test.
func TestHandingBackRacesWithNobody(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/users/{id}", func(_ http.ResponseWriter, r *http.Request) {
		time.Sleep(2 * time.Second)
		assert.Equal(t, "ada", r.FormValue("name"))
		assert.NotNil(t, nethttp.Ticket(r))
	})
	for want, handlers := range map[int][]http.Handler{
		200: {keepingTicket(mux)},
		503: {keepingTicket(http.TimeoutHandler(mux, time.Second, "")), http.TimeoutHandler(keepingTicket(mux), time.Second, "")},
	} {
		for _, h := range handlers {
			synctest.Test(t, func(t *testing.T) {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/users/7?name=ada", nil)
				go func() { // as outer middleware that watches for slow requests does
					time.Sleep(time.Second)
					_, _, _, _ = r.Context().Err(), r.URL.String(), r.Header.Get(r.Method), r.Body.Close()
				}()
				h.ServeHTTP(w, r)
				assert.Equal(t, want, w.Code)
				time.Sleep(time.Minute)
			})
		}
	}
}
