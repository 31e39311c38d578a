// Package testredis runs real Redis servers on loopback for tests and benchmarks.
//
// SLUICE_REDIS_SERVER names the program, and makes its absence a failure. If it
// is not set, the program is redis-server, and tests skip where there is none.
package testredis

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Program returns the server to run, or an error that says how to get one.
func Program() (string, error) {
	if program := os.Getenv("SLUICE_REDIS_SERVER"); program != "" {
		return program, nil
	}
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return "", fmt.Errorf("this needs a real Redis: run make test, install redis-server, or set SLUICE_REDIS_SERVER: %w", err)
	}
	return program, nil
}

// Server is one server process, which keeps its address when it is restarted.
type Server struct {
	Addr string
	dir  string
	cmd  *exec.Cmd
}

// Launch starts a server that keeps its files in dir, with the given lines of
// configuration.
func Launch(dir string, config ...string) (*Server, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	config = append([]string{"bind 127.0.0.1", "port " + port, `save ""`, "logfile log"}, config...)
	if err := os.WriteFile(filepath.Join(dir, "redis.conf"), []byte(strings.Join(config, "\n")), 0o600); err != nil {
		return nil, err
	}
	s := &Server{Addr: "127.0.0.1:" + port, dir: dir}
	return s, s.Restart()
}

// FreePort returns a port on loopback that nothing listens on. It lies below those that the
// system gives out, so that no other socket gets it while a test has its server stopped.
func FreePort() (port string, err error) {
	listener, err := listenOnFreePort()
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// Ports are tried in turn, so that no test gets one that another's server is about to take or to take
// back. The order is random, so that two processes do not follow each other.
var (
	portOrder  = rand.Perm(22_000)
	portsTried atomic.Int64
)

func listenOnFreePort() (listener net.Listener, err error) {
	for range 100 {
		port := 10_000 + portOrder[int(portsTried.Add(1))%len(portOrder)]
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			break
		}
	}
	return listener, err
}

// Restart starts the server anew, and waits until it answers.
func (s *Server) Restart() error {
	s.Kill()
	program, err := Program()
	if err != nil {
		return err
	}
	config, err := os.ReadFile(filepath.Join(s.dir, "redis.conf"))
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "redis.conf")
	if cmd.Dir = s.dir; strings.Contains(string(config), "sentinel monitor") {
		cmd.Args = append(cmd.Args, "--sentinel")
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd = cmd
	for start := time.Now(); time.Since(start) < 20*time.Second; time.Sleep(5 * time.Millisecond) {
		if s.answers() {
			return nil
		}
	}
	s.Kill()
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return fmt.Errorf("%s did not start:\n%s", program, log)
}

// answers takes an error from the server, such as LOADING, for an answer.
func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return false
	}
	_ = conn.Close()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
	defer client.Close()
	err = client.Ping(context.Background()).Err()
	return err == nil || redis.HasErrorPrefix(err, "")
}

// Kill ends the server at once, and its data with it.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait() // reports the kill
		s.cmd = nil
	}
}

// Freeze stops the process, which then takes connections but never answers.
func (s *Server) Freeze() error { return s.signal("STOP") }

// Thaw undoes Freeze.
func (s *Server) Thaw() error { return s.signal("CONT") }

// signal goes through the shell, since package syscall lacks these on Windows.
func (s *Server) signal(name string) error {
	return exec.Command("sh", "-c", fmt.Sprintf("kill -%s %d", name, s.cmd.Process.Pid)).Run()
}
