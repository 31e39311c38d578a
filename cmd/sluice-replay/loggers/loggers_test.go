// Package loggers_test holds sluice-replay to what each framework's own logger writes. It
// is a module of its own, so that the root module need not require all those frameworks.
package loggers_test

import (
	"bytes"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	fiber2 "github.com/gofiber/fiber/v2"
	fiber2logger "github.com/gofiber/fiber/v2/middleware/logger"
	fiber3 "github.com/gofiber/fiber/v3"
	fiber3logger "github.com/gofiber/fiber/v3/middleware/logger"
	echo4 "github.com/labstack/echo/v4"
	echo4middleware "github.com/labstack/echo/v4/middleware"
	echo5 "github.com/labstack/echo/v5"
	echo5middleware "github.com/labstack/echo/v5/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// servers each serve /items, and log to standard output or error as they do by default.
func servers() map[string]func(addr string) error {
	withGin := func(addr string) error {
		r := gin.Default()
		r.GET("/items", func(*gin.Context) {})
		return r.Run(addr)
	}
	withChi := func(addr string, use ...func(http.Handler) http.Handler) error {
		r := chi.NewRouter()
		r.Use(append(use, chimiddleware.Logger)...)
		r.Get("/items", func(http.ResponseWriter, *http.Request) {})
		return http.ListenAndServe(addr, r)
	}
	withEcho4 := func(addr string, logger echo4.MiddlewareFunc) error {
		e := echo4.New()
		e.Use(logger)
		e.GET("/items", func(echo4.Context) error { return nil })
		return e.Start(addr)
	}
	withFiber3 := func(addr string, cfg ...fiber3logger.Config) error {
		app := fiber3.New()
		app.Use(fiber3logger.New(cfg...))
		app.Get("/items", func(fiber3.Ctx) error { return nil })
		return app.Listen(addr)
	}
	return map[string]func(string) error{
		"Gin": withGin,
		"Gin in colour": func(addr string) error {
			gin.ForceConsoleColor()
			return withGin(addr)
		},
		"chi": func(addr string) error { return withChi(addr) },
		"chi in colour, with request ids": func(addr string) error {
			chimiddleware.IsTTY = true
			return withChi(addr, chimiddleware.RequestID)
		},
		"Echo v4's Logger":        func(addr string) error { return withEcho4(addr, echo4middleware.Logger()) }, //nolint:staticcheck // services still use it
		"Echo v4's RequestLogger": func(addr string) error { return withEcho4(addr, echo4middleware.RequestLogger()) },
		"Echo v5": func(addr string) error {
			e := echo5.New()
			e.Use(echo5middleware.RequestLogger())
			e.GET("/items", func(*echo5.Context) error { return nil })
			return e.Start(addr)
		},
		"Fiber v2": func(addr string) error {
			app := fiber2.New()
			app.Use(fiber2logger.New())
			app.Get("/items", func(*fiber2.Ctx) error { return nil })
			return app.Listen(addr)
		},
		"Fiber v3": func(addr string) error { return withFiber3(addr) },
		"Fiber v3 in colour": func(addr string) error {
			return withFiber3(addr, fiber3logger.Config{ForceColors: true, Stream: os.Stderr})
		},
	}
}

// TestMain also serves, since each framework needs a process and a standard output of its own.
func TestMain(m *testing.M) {
	if name := os.Getenv("SERVE"); name != "" {
		panic(servers()[name](os.Getenv("ADDR")))
	}
	os.Exit(m.Run())
}

type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	return len(p), nil
}

func (o *output) bytes() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return bytes.Clone(o.text)
}

// logOf returns all that a server writes as it starts and answers three requests for
// /items, and then one for a page that it lacks.
func logOf(t *testing.T, name string) []byte {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := listener.Addr().String()
	require.NoError(t, listener.Close())

	var log output
	server := exec.CommandContext(t.Context(), os.Args[0])
	server.Env, server.Stdout, server.Stderr = append(os.Environ(), "SERVE="+name, "ADDR="+addr), &log, &log
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // killed with the context

	for _, path := range []string{"/items", "/items?page=2", "/items", "/absent"} {
		require.Eventually(t, func() bool {
			res, err := http.Get("http://" + addr + path)
			return err == nil && res.Body.Close() == nil
		}, time.Minute, 10*time.Millisecond)
	}
	require.Eventually(t, func() bool { return bytes.Contains(log.bytes(), []byte("/absent")) }, time.Minute, 10*time.Millisecond)
	return log.bytes()
}

func TestReadsWhatTheLoggersWrite(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sluice-replay")
	out, err := exec.Command("go", "-C", "..", "build", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", out)

	for name := range servers() {
		t.Run(name, func(t *testing.T) {
			log := logOf(t, name)
			replay := exec.Command(program, "--json", "--limit", "1/h", "--exclude", "/absent")
			replay.Stdin = bytes.NewReader(log)
			out, err := replay.Output()
			require.NoError(t, err, "%s", log)

			var got struct {
				Requests, Excluded, Skipped int
				Limits                      []struct {
					HardestHit json.RawMessage `json:"hardest_hit"`
				}
			}
			require.NoError(t, json.Unmarshal(out, &got))
			assert.Equal(t, []int{3, 1, 0}, []int{got.Requests, got.Excluded, got.Skipped}, "%s", log)
			assert.Regexp(t, `(?s)"127.0.0.1".*"/items",\s+"requests": 3`, string(got.Limits[0].HardestHit))
		})
	}
}
