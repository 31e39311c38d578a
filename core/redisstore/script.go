package redisstore

import (
	"context"
	_ "embed" // for the script
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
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
	//go:embed lua/block.lua
	blockLua string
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
	source := assemble()
	return &script{client: client, source: source, hash: redis.NewScript(source).Hash(), receive: receive}
}

// assemble joins the script's files, and fills in their constants.
func assemble() string {
	constants := []string{"UNUSED", "'-'", "UNCHANGED", strconv.Quote(" " + unchanged)}
	for _, c := range []struct {
		name  string
		value int64
	}{
		{"ADJUST", int64(adjust)}, {"PEEK", int64(peek)}, {"RESET", int64(reset)}, {"HAS_TIME", hasTime},
		{"SLIDING", int64(core.KindSliding)}, {"TOKEN", int64(core.KindToken)}, {"LEAKY", int64(core.KindLeaky)},
		{"TAG_W", 'W'}, {"TAG_S", 'S'}, {"TAG_B", 'B'}, {"TAG_X", 'X'},
		{"SHADOW", int64(shadow)}, {"BANS_KEY", int64(bansKey)},
		{"MAX_USED", algorithm.MaxUsed}, {"MAX_DEBT", algorithm.MaxDebt.Microseconds()}, {"MAX_TIME", 1 << 53},
		// A key outlives its counter by so many milliseconds. It needs more of them if
		// the client's clock counts, since it is the server's that expires it.
		{"SHORT_GRACE", 1000}, {"LONG_GRACE", 60_000},
	} {
		constants = append(constants, c.name, strconv.FormatInt(c.value, 10))
	}
	return strings.NewReplacer(constants...).Replace(arithLua + fixedWindowLua + slidingWindowLua + bucketLua + blockLua + mainLua)
}

// once is a command that the client may not retry: it may have run already.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// run gives each call its result or error, in one round trip unless the server
// has lost the script.
func (s *script) run(ctx context.Context, client redis.UniversalClient, batch []*call) {
	if unknown := s.pipeline(ctx, client, "evalsha", s.hash, batch); len(unknown) > 0 {
		s.pipeline(ctx, client, "eval", s.source, unknown)
	}
}

// pipeline returns the calls that did not run because the server lacks the script.
func (s *script) pipeline(ctx context.Context, client redis.UniversalClient, name, body string, batch []*call) (unknown []*call) {
	pipe, cmds, sent := client.Pipeline(), make([]*redis.Cmd, len(batch)), time.Now()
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
