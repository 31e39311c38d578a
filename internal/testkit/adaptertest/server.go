package adaptertest

import (
	"bufio"
	"bytes"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/reply"
)

// handler is the app as an http.Handler, for a framework that runs on net/http.
func (s suite) handler(app App) http.Handler { return s.Build(app).(*http.Server).Handler }

// server holds the rules for what net/http, and libraries that are written for it, do around a handler.
func (s suite) server(t *testing.T) {
	s.needNetHTTP(t)
	keeping := func() Middleware { return limitWith(perMinute(9), Config{KeepTicket: true}) }

	rule(t, "an upload that spills to disk leaves no file", func(t *testing.T) {
		dir := t.TempDir()
		t.Setenv("TMPDIR", dir)
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, err := form.CreateFormFile("file", "large")
		require.NoError(t, err)
		_, _ = file.Write(make([]byte, 1000))
		require.NoError(t, form.Close())

		server := httptest.NewServer(s.handler(oneRoute(func(c Context) error {
			assert.NoError(t, c.(HTTPContext).HTTPRequest().ParseMultipartForm(10))
			files, _ := os.ReadDir(dir)
			assert.NotEmpty(t, files)
			return hello(c)
		}, keeping(), keeping())))
		for range 3 {
			res, err := server.Client().Post(server.URL, form.FormDataContentType(), bytes.NewReader(body.Bytes()))
			require.NoError(t, err)
			res.Body.Close()
		}
		server.Close() // which waits until the server has cleaned up
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, files)
	})

	rule(t, "outer middleware finds the form that the handler parsed, even after a panic", func(t *testing.T) {
		r := httptest.NewRequest(http.MethodPost, "/?page=2", strings.NewReader("user=ada"))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		h := s.handler(oneRoute(func(c Context) error {
			assert.NoError(t, c.(HTTPContext).HTTPRequest().ParseForm())
			panic("boom")
		}, keeping()))
		assert.Panics(t, func() { h.ServeHTTP(httptest.NewRecorder(), r) })
		assert.Equal(t, "page=2&user=ada", r.Form.Encode())
		assert.Equal(t, "user=ada", r.PostForm.Encode())
	})

	for name, declaration := range map[string]string{"declared": "Trailer: Sum\r\n", "undeclared": ""} {
		rule(t, "the handler and outer middleware both find a trailer that was "+name, func(t *testing.T) {
			var seen record[string]
			note := func(c Context) { seen.add(c.(HTTPContext).HTTPRequest().Trailer.Get("Sum")) }
			outer := Middleware{Func: func(c Context, next func() error) error {
				defer note(c)
				return next()
			}}
			wire := "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n" + declaration + "\r\n2\r\nhi\r\n0\r\nSum: 7\r\n\r\n"
			r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
			require.NoError(t, err)
			s.handler(oneRoute(func(c Context) error {
				defer note(c)
				return c.Write(c.Body())
			}, outer, keeping())).ServeHTTP(httptest.NewRecorder(), r)
			assert.Equal(t, []string{"7", "7"}, seen.all())
		})
	}

	rule(t, "inside http.TimeoutHandler, Count is given the handler's status, even if that came too late", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			var w witness
			h := http.TimeoutHandler(s.handler(oneRoute(func(c Context) error {
				time.Sleep(3 * time.Second)
				return obey(c)
			}, limitWith(perMinute(9), Config{Count: w.count}))), 2*time.Second, "")
			res := httptest.NewRecorder()
			h.ServeHTTP(res, httptest.NewRequest(http.MethodGet, "/?status=201", nil))
			time.Sleep(time.Minute)
			assert.Equal(t, 503, res.Code)
			assert.Equal(t, []int{201}, w.all())
		})
	})

	for name, style := range map[string]reply.Headers{"": 0, ", under Late": reply.Late} {
		rule(t, "a library that writes its own 101 sends the headers only if it is given them"+name, func(t *testing.T) {
			c := s.serve(t, func(c Context) error {
				w, r := c.(HTTPContext).Writer(), c.(HTTPContext).HTTPRequest()
				var header http.Header
				if number(c, "given") > 0 {
					header = w.Header()
				}
				return upgradeWith(w, r, header, "hello")
			}, limitWith(frozen(perMinute(5)), Config{Headers: style}))
			assert.Empty(t, c.upgrade("/").fields())
			c.upgrade("/?given=1").is(t, 101, fields{"limit": "5", "remaining": "3", "reset": unix(60)})
		})
	}

	rule(t, "a proxied 101 keeps only the upstream's IETF items that fit ours", func(t *testing.T) {
		c := s.serve(t, gateway(t, func(w http.ResponseWriter, r *http.Request) {
			_ = upgradeWith(w, r, http.Header{"Ratelimit-Policy": {`100;w=60, "up";q=7`}}, "hello")
		}), late(5, reply.IETF))
		assert.Equal(t, `"api.1m";q=5;w=60, "up";q=7`, c.upgrade("/").fields()["ratelimit-policy"])
	})
}
