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
	questions chan question
	answers   chan []*redis.Cmd
}

type question struct {
	commands [][]any
	now      time.Time
}

func startRelay(t *testing.T) *relay {
	r, client := &relay{make(chan question), make(chan []*redis.Cmd)}, Start(t).Client(t)
	t.Cleanup(func() { close(r.questions) })
	go func() {
		ctx, hashes := context.Background(), map[any]any{} // by the hash of the script as it was sent
		for q := range r.questions {
			pipeline, answers := client.Pipeline(), []*redis.Cmd{}
			for _, command := range q.commands {
				command = slices.Clone(command)
				if name := command[0]; name == "eval" {
					source, _ := command[1].(string)
					hashes[redis.NewScript(source).Hash()] = redis.NewScript(bubbleClock + source).Hash()
					command[1] = bubbleClock + source
				} else if hash, ok := hashes[command[1]]; ok {
					command[1] = hash
				}
				if command[0] == "eval" || command[0] == "evalsha" {
					command = append(command, q.now.Unix(), q.now.Nanosecond()/1000)
				}
				answers = append(answers, pipeline.Do(ctx, command...))
			}
			_, _ = pipeline.Exec(ctx) // Each command has its own error.
			r.answers <- answers
		}
	}()
	return r
}

func (r *relay) answer(cmds []redis.Cmder, commands [][]any) {
	r.questions <- question{commands, time.Now().Add(Skew)}
	for i, answer := range <-r.answers {
		cmds[i].(interface{ SetVal(any) }).SetVal(answer.Val())
		cmds[i].SetErr(answer.Err())
	}
}

// marshal does to commands what the client does when it writes them.
func marshal(cmds []redis.Cmder) (commands [][]any) {
	for _, cmd := range cmds {
		words := slices.Clone(cmd.Args())
		for i, word := range words {
			if m, ok := word.(encoding.BinaryMarshaler); ok {
				text, _ := m.MarshalBinary()
				words[i] = string(text)
			}
		}
		commands = append(commands, words)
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
