package redisstore

import (
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/arith.lua
	arithLua string
	//go:embed lua/fixedwindow.lua
	fixedWindowLua string
	//go:embed lua/slidingwindow.lua
	slidingWindowLua string
	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/main.lua
	mainLua string
)

var errBadReply = errors.New("redis: the script's reply has the wrong shape")

// script sends batches of steps through a client.
type script struct {
	source, hash string
}

func newScript() *script {
	source := arithLua + fixedWindowLua + slidingWindowLua + bucketLua + mainLua
	return &script{source: source, hash: redis.NewScript(source).Hash()}
}

// once is a command that the client may not retry: it may have run already.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// send makes one round trip, and sets each request's reply or error.
func (s *script) send(ctx context.Context, client redis.UniversalClient, batch []*request) {
	// One script for all is the fast form, but only one server is sure to hold
	// every key. Elsewhere each step is a script, which the client routes.
	calls := [][]*request{batch}
	if _, single := client.(*redis.Client); !single {
		calls = make([][]*request, len(batch))
		for i := range batch {
			calls[i] = batch[i : i+1]
		}
	}
	if unknown := run(ctx, client, "evalsha", s.hash, calls); len(unknown) > 0 {
		run(ctx, client, "eval", s.source, unknown)
	}
}

// run returns the calls that did not run because the server lacks the script.
func run(ctx context.Context, client redis.UniversalClient, name, body string, calls [][]*request) (unknown [][]*request) {
	cmds := make([]once, len(calls))
	for i, call := range calls {
		cmds[i] = command(ctx, name, body, call)
	}
	// Errors are left on the commands.
	if len(cmds) == 1 {
		if err := client.Process(ctx, cmds[0]); err != nil {
			cmds[0].SetErr(err)
		}
	} else {
		pipe := client.Pipeline()
		for _, cmd := range cmds {
			_ = pipe.Process(ctx, cmd)
		}
		_, _ = pipe.Exec(ctx)
	}

	for i, call := range calls {
		replies, err := cmds[i].StringSlice()
		if redis.HasErrorPrefix(err, "NOSCRIPT") {
			unknown = append(unknown, call)
		}
		if err == nil && len(replies) != len(call) {
			err = errBadReply
		}
		err = explain(err)
		for j, r := range call {
			if r.err = err; err == nil {
				r.reply = replies[j]
			}
		}
	}
	return unknown
}

func command(ctx context.Context, name, body string, call []*request) once {
	args := append(make([]any, 0, 3+2*len(call)), name, body, 0)
	for _, r := range call {
		for _, key := range r.keys {
			args = append(args, key)
		}
	}
	args[2] = len(args) - 3
	for _, r := range call {
		args = append(args, r.step)
	}
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return once{cmd}
}

func refusesWrites(err error) bool {
	return slices.ContainsFunc([]string{"OOM", "READONLY", "MISCONF", "NOREPLICAS"},
		func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// explain turns a client's error into a store's.
func explain(err error) error {
	if err == nil {
		return nil
	}
	_, refused := errors.AsType[redis.Error](err) // and the script writes last
	netErr, _ := errors.AsType[*net.OpError](err)
	switch {
	case refused:
		return notRun(fmt.Errorf("redis: %w", err))
	case netErr != nil && netErr.Op == "dial":
		return notRun(errors.New("redis: " + err.Error())) // it may wrap a deadline too
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return errTimeout // the context was the trip's, and not the caller's
	}
	return fmt.Errorf("redis: %w", err)
}
