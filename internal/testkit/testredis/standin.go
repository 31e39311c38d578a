package testredis

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

// StandIn stands for the network and a server's timing, on the clock of a synctest bubble.
// The answers are a real server's, and take no time on that clock.
type StandIn struct {
	relay *relay

	mu               sync.Mutex
	lag              time.Duration
	each             time.Duration // how long the server takes for a command
	busyUntil        time.Time
	thawed           chan struct{} // nil unless it is frozen
	down             bool
	proxyError       string
	generation       int // connections of an earlier one are blackholed
	next             extraDelay
	batches          []Batch
	pipelines, dials int
}

// Batch is a pipeline that reached the server.
type Batch struct {
	At       time.Time
	Commands [][]any
}

// extraDelay is how much longer a batch takes in each direction.
type extraDelay struct{ out, back time.Duration }

// InBubble runs a test in a synctest bubble.
func InBubble(t *testing.T, test func(*testing.T, *StandIn)) {
	t.Helper()
	s := &StandIn{relay: startRelay(t)}
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(s.Drain)
		test(t, s)
	})
}

// Drain thaws the server, and waits until no batch can be in flight and no breaker remembers a failure.
func (s *StandIn) Drain() {
	s.Thaw()
	time.Sleep(10 * time.Minute)
}

func (s *StandIn) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Lag sets the length of a round trip. A new connection takes three more.
func (s *StandIn) Lag(d time.Duration) { s.with(func() { s.lag = d }) }

// Slow makes the server take so long for each command, one after the other.
func (s *StandIn) Slow(each time.Duration) { s.with(func() { s.each = each }) }

// DelayNext makes the next batch slower on its way to the server, and on its way back. A batch
// that only counts the replicas is passed over, since a test cannot tell when one is sent.
func (s *StandIn) DelayNext(out, back time.Duration) {
	s.with(func() { s.next = extraDelay{out, back} })
}

// Kill makes the server close its connections and refuse new ones. It keeps its data.
func (s *StandIn) Kill() { s.with(func() { s.down = true }) }

// Restart undoes Kill.
func (s *StandIn) Restart() { s.with(func() { s.down = false }) }

// ReplyWith makes a proxy answer each command with that error in the server's place, until it is given "".
func (s *StandIn) ReplyWith(text string) { s.with(func() { s.proxyError = text }) }

type replyError string

func (e replyError) Error() string { return string(e) }

// RedisError implements [redis.Error].
func (replyError) RedisError() {}

// Blackhole makes the open connections lose all that is sent on them. New ones work.
func (s *StandIn) Blackhole() { s.with(func() { s.generation++ }) }

// Freeze makes the server take connections and commands, but answer nothing.
func (s *StandIn) Freeze() { s.with(func() { s.thawed = make(chan struct{}) }) }

// Replace gives a frozen server's address to a healthy one. What has reached the old one still hangs.
func (s *StandIn) Replace() {
	s.with(func() {
		old := s.thawed
		s.thawed = nil
		time.AfterFunc(5*time.Minute, func() { close(old) })
	})
}

// Thaw undoes Freeze.
func (s *StandIn) Thaw() {
	s.with(func() {
		if s.thawed != nil {
			close(s.thawed)
		}
		s.thawed = nil
	})
}

// Batches returns all the batches that have reached the server.
func (s *StandIn) Batches() (batches []Batch) {
	s.with(func() { batches = slices.Clone(s.batches) })
	return batches
}

// Scripts returns how many scripts have reached the server, other than those that count the replicas.
func (s *StandIn) Scripts() int { return s.countScripts(false) }

// CensusScripts returns how many of those others have.
func (s *StandIn) CensusScripts() int { return s.countScripts(true) }

func (s *StandIn) countScripts(census bool) (n int) {
	for _, batch := range s.Batches() {
		for _, command := range batch.Commands {
			if (command[0] == "eval" || command[0] == "evalsha") && IsCensus(command[3]) == census {
				n++
			}
		}
	}
	return n
}

// IsCensus reports whether a command's argument is the name under which replicas count themselves.
func IsCensus[T any](name T) bool { return strings.Contains(fmt.Sprint(name), ":#replicas:") }

// Counts returns how many pipelines the clients were given, and how often their dialers were called directly.
func (s *StandIn) Counts() (pipelines, dials int) {
	s.with(func() { pipelines, dials = s.pipelines, s.dials })
	return pipelines, dials
}

// Client returns a client whose pipelines go to the stand-in.
func (s *StandIn) Client(t *testing.T, poolSize int) *redis.Client {
	client := Closing(t, redis.NewClient(&redis.Options{
		Addr: "127.0.0.1:0", PoolSize: poolSize, Protocol: 2,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			s.with(func() { s.dials++ })
			conn, _ := net.Pipe()
			return conn, s.refusal()
		},
	}))
	p := &pool{server: s}
	client.AddHook(PipelineHook(func(_ context.Context, cmds []redis.Cmder, _ redis.ProcessPipelineHook) error { return p.send(cmds) }))
	return client
}

func (s *StandIn) refusal() (err error) {
	s.with(func() {
		if s.down {
			err = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
	})
	return err
}

// pool is one client's idle connections, by their generations. The last is used first.
type pool struct {
	server *StandIn
	idle   []int
}

func (p *pool) send(cmds []redis.Cmder) error {
	s := p.server
	if err := s.refusal(); err != nil {
		return err
	}
	var lag, handshake time.Duration
	var generation int
	var blackholed bool
	var extra extraDelay
	var thawed chan struct{}
	var proxyError string
	s.with(func() {
		s.pipelines++
		thawed, proxyError = s.thawed, s.proxyError
		lag, generation, handshake = s.lag, s.generation, 3*s.lag
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return !slices.ContainsFunc(cmd.Args(), IsCensus) }) {
			extra, s.next = s.next, extraDelay{}
		}
		if last := len(p.idle) - 1; last >= 0 {
			thawed = nil
			generation, handshake, blackholed, p.idle = p.idle[last], 0, p.idle[last] != s.generation, p.idle[:last]
		}
	})
	if thawed != nil { // A frozen server does not answer the handshake.
		<-thawed
	}
	time.Sleep(handshake)
	commands := marshal(cmds)
	if proxyError != "" {
		return replyError(proxyError)
	}
	if blackholed {
		time.Sleep(5 * time.Second) // the client's default ReadTimeout
		return &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
	}
	time.Sleep(lag/2 + extra.out)
	if s.serve(commands); s.refusal() != nil {
		return io.EOF
	}
	s.relay.answer(cmds, commands)
	time.Sleep(lag/2 + extra.back)
	s.with(func() { p.idle = append(p.idle, generation) })
	return nil
}

// serve waits until the server gets to the end of a batch's commands.
func (s *StandIn) serve(commands [][]any) {
	var thawed chan struct{}
	var busy time.Duration
	s.with(func() {
		s.batches = append(s.batches, Batch{time.Now(), commands})
		thawed, busy = s.thawed, max(time.Until(s.busyUntil), 0)+s.each*time.Duration(len(commands))
		s.busyUntil = time.Now().Add(busy)
	})
	if thawed != nil {
		<-thawed
	}
	time.Sleep(busy)
}
