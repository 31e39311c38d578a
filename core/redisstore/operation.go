package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/writeback"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
	"github.com/sluice/sluice/core/redisstore/internal/pipe"
)

// operation is a request on its way to the server and back. A late reply can make it outlive its caller.
type operation struct {
	request
	store  *Store
	names  []string // in Redis, of its counters and blocks
	caller *pipe.Caller
	call   *clients.Call
	result core.Result // set by receive

	lateRefund *core.Step  // set by abandon
	oneIsSet   atomic.Bool // whether either of result and lateRefund has been set
}

// send carries out a request on its server. A decision passes the headroom that its key is known to have.
func (s *Store) send(ctx context.Context, req request, headroom *clients.Headroom) (core.Result, error) {
	op := &operation{request: req, store: s, names: redisKeys(s.prefix, req.verb, &req.Step)}
	op.Key, op.Member, op.Charges = "", "", slices.Clone(req.Charges) // The caller may use those again.
	var err error
	if op.caller, err = s.pipe.Begin(ctx, op.names[0]); err != nil {
		return core.Result{}, op.classify(err, false)
	}
	defer op.caller.End()
	if err := op.readFirst(ctx, &req.Step); err != nil {
		return core.Result{}, notRun(err)
	}
	op.call = s.clients.Enter(op.id, op.caller.Node, op.caller, headroom)
	result, err := op.sendWhenReady()
	if wasHot := op.call.Leave(pipe.MayHaveRun(err)); err != nil {
		if pipe.MayHaveRun(err) {
			op.abandon(&req.Step)
		}
		return core.Result{}, op.classify(err, wasHot)
	}
	return result, nil
}

var errJustBack = errors.New("redis: the server has only just come back")

// readFirst keeps a write from being what an open breaker lets through. That will probably fail, and would then be in doubt.
func (op *operation) readFirst(ctx context.Context, step *core.Step) error {
	if op.verb != take && op.verb != adjust || !op.caller.Node.Unreachable() {
		return nil
	}
	_, err := op.store.Peek(ctx, *step)
	if err == nil && op.caller.Late() {
		return errJustBack
	}
	return err
}

func (op *operation) sendWhenReady() (core.Result, error) {
	if op.call.Ready != nil {
		if err := op.caller.Await(op.call.Ready); err != nil {
			return core.Result{}, err
		}
		cached := op.store.checkDenyCache(&op.request) // The replies that came meanwhile may have shown a flood.
		if cached.isFinal() {
			return cached.refusal, nil
		}
		op.call.Resume(cached.headroom)
	}
	if op.verb == reset {
		op.call.Invalidate(!op.named) // This holds even if the server is down.
	}
	body := packStep(op.verb, &op.Step, op.now)
	err := op.run(op.names, body, op.receive)
	if isMigrating(err) {
		err = op.retryMigrating(body)
	}
	if err != nil {
		return core.Result{}, err
	}
	if op.store.pipe.Failing() {
		op.result.Source = core.SourceImpaired
	}
	return op.result, nil
}

// run calls the script by its hash, and sends its source only if the server lacks it. Each
// step is a call of its own, on the names of one hash tag, since any address may hide shards.
func (op *operation) run(names []string, body []byte, receive func(string) (bool, error)) error {
	send := func(command, script any) error {
		args := append(make([]any, 0, 3+len(names)), command, script, len(names))
		for _, name := range names {
			args = append(args, name)
		}
		return op.caller.Send(&pipe.Command{Args: args, Body: body, Hot: op.call.Hot, Receive: receive})
	}
	if err := send("evalsha", op.store.hash); pipe.Code(err) != "NOSCRIPT" {
		return err
	}
	return send("eval", op.store.script)
}

// receive runs on the pipe's goroutine, perhaps after the caller has given up.
func (op *operation) receive(reply string) (wrote bool, err error) {
	if op.verb == reset {
		op.call.Invalidate(!op.named) // Calls that overtook the Reset may have cached the old state again.
		return false, nil
	}
	state, err := unpackReply(reply, op.rates)
	if err != nil {
		return false, err
	}
	state.ByServer = op.now < 0
	result, verdict := op.replay(&state)
	op.call.Update(&op.Step, &state, verdict)
	op.result = result
	op.releaseLatePermits()
	return slices.ContainsFunc(result.Outcomes, func(o core.Outcome) bool { return o.Charged > 0 }), nil
}

// classify tells the limiter whether an error is an outage, and whether the step may have run.
func (op *operation) classify(err error, wasHot bool) error {
	switch timedOut := errors.Is(err, pipe.ErrTimeout) || errors.Is(err, pipe.ErrQueueFull); {
	case errors.Is(err, redis.ErrClosed):
		err = fmt.Errorf("%w: %w", writeback.ErrClosed, err)
	case op.verb != take:
	case errors.Is(err, pipe.ErrPaused):
		err = fmt.Errorf("%w: %w", core.ErrBacklog, err)
	case timedOut && wasHot && op.caller.Node.Answering():
		err = fmt.Errorf("%w: the key has more calls waiting than the server can answer: %w", core.ErrBacklog, err)
	}
	if pipe.MayHaveRun(err) && !strings.HasSuffix(err.Error(), unchanged) {
		return err
	}
	return notRun(err)
}
