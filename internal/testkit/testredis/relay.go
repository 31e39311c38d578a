package testredis

import (
	"context"
	"encoding"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Skew is how far a [StandIn]'s clock is ahead of its bubble's.
const Skew = 17 * time.Hour

// bubbleClock goes before a script. It takes the time from the last two arguments, and lets
// nothing expire, since the real server's clock has nothing to do with the bubble's.
const bubbleClock = `local redis = {pcall = function(command, ...)
  if command == 'TIME' then return {ARGV[#ARGV - 1], ARGV[#ARGV]} end
  if command == 'SET' then return redis.pcall(command, unpack({...}, 1, 2)) end
  return redis.pcall(command, ...)
end}
`

// relay asks a real server on behalf of a bubble. Its goroutine and channels are from
// outside the bubble, so the bubble's clock stands still meanwhile.
type relay struct {
	requests chan request
	replies  chan []*redis.Cmd
}

type request struct {
	commands [][]any
	now      time.Time
}

func startRelay(t *testing.T) *relay {
	r, client := &relay{make(chan request), make(chan []*redis.Cmd)}, Start(t).Client(t)
	t.Cleanup(func() { close(r.requests) })
	go func() {
		ctx, hashes := context.Background(), map[any]any{} // by the hash of the script as it was sent
		for req := range r.requests {
			pipeline, replies := client.Pipeline(), []*redis.Cmd{}
			for _, command := range req.commands {
				command = slices.Clone(command)
				if name := command[0]; name == "eval" {
					source, _ := command[1].(string)
					hashes[redis.NewScript(source).Hash()] = redis.NewScript(bubbleClock + source).Hash()
					command[1] = bubbleClock + source
				} else if hash, ok := hashes[command[1]]; ok {
					command[1] = hash
				}
				if command[0] == "eval" || command[0] == "evalsha" {
					command = append(command, req.now.Unix(), req.now.Nanosecond()/1000)
				}
				replies = append(replies, pipeline.Do(ctx, command...))
			}
			_, _ = pipeline.Exec(ctx) // Each command has its own error.
			r.replies <- replies
		}
	}()
	return r
}

func (r *relay) answer(cmds []redis.Cmder, commands [][]any) {
	r.requests <- request{commands, time.Now().Add(Skew)}
	for i, reply := range <-r.replies {
		cmds[i].(interface{ SetVal(any) }).SetVal(reply.Val())
		cmds[i].SetErr(reply.Err())
	}
}

// marshal does to commands what the client does when it writes them.
func marshal(cmds []redis.Cmder) (commands [][]any) {
	for _, cmd := range cmds {
		args := slices.Clone(cmd.Args())
		for i, arg := range args {
			if m, ok := arg.(encoding.BinaryMarshaler); ok {
				text, _ := m.MarshalBinary()
				args[i] = string(text)
			}
		}
		commands = append(commands, args)
	}
	return commands
}

// PipelineHook is a go-redis hook that sees only pipelines.
type PipelineHook func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error

// DialHook implements [redis.Hook].
func (PipelineHook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook implements [redis.Hook].
func (PipelineHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook implements [redis.Hook].
func (h PipelineHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { return h(ctx, cmds, next) }
}
