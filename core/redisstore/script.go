package redisstore

import (
	"context"
	_ "embed" // for the script
	"time"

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

// script runs calls through a client. Each call is a script of its own, which
// names the keys of one hash tag: any address may have several shards behind it.
type script struct {
	client       redis.UniversalClient
	source, hash string
	receive      func(c *call, reply string, at time.Time) error
}

func newScript(client redis.UniversalClient, receive func(*call, string, time.Time) error) *script {
	source := arithLua + fixedWindowLua + slidingWindowLua + bucketLua + mainLua
	return &script{client: client, source: source, hash: redis.NewScript(source).Hash(), receive: receive}
}

// once is a command that the client may not retry: it may have run already.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// run gives each call its result or error, in one round trip unless the server
// has lost the script.
func (s *script) run(ctx context.Context, batch []*call) {
	if unknown := s.pipeline(ctx, "evalsha", s.hash, batch); len(unknown) > 0 {
		s.pipeline(ctx, "eval", s.source, unknown)
	}
}

// pipeline returns the calls that did not run because the server lacks the script.
func (s *script) pipeline(ctx context.Context, name, body string, batch []*call) (unknown []*call) {
	pipe, cmds, sent := s.client.Pipeline(), make([]*redis.Cmd, len(batch)), time.Now()
	for i, c := range batch {
		args := append(make([]any, 0, 4+len(c.keys)), name, body, len(c.keys))
		for _, key := range c.keys {
			args = append(args, key)
		}
		cmds[i], c.sent = redis.NewCmd(ctx, append(args, argument{c})...), sent
		cmds[i].SetFirstKeyPos(3)
		_ = pipe.Process(ctx, once{cmds[i]}) // this only queues it
	}
	_, failure := pipe.Exec(ctx)

	received := time.Now()
	for i, c := range batch {
		reply, err := cmds[i].Text()
		if cmds[i].Val() == nil && cmds[i].Err() == nil && failure != nil { // one of the client's hooks failed
			err = failure
		}
		switch c.err = nil; {
		case err != nil:
			if c.err = explain(c, err); hasCode(err, "NOSCRIPT") {
				unknown = append(unknown, c)
			}
		case !c.isAbandoned():
			c.err = s.receive(c, reply, received)
		}
	}
	return unknown
}
