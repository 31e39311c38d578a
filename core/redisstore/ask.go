package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
	"github.com/sluice/sluice/core/redisstore/internal/pipe"
)

// question is a request on its way to the server and back. A late reply can make it outlive its caller.
type question struct {
	request
	store  *Store
	names  []string // in Redis, of its counters and blocks
	caller *pipe.Caller
	visit  *clients.Visit
	result core.Result // set by receive

	orphaned *core.Step  // set by abandon
	oneIsSet atomic.Bool // of result and orphaned
}

// ask takes a request to its server. A decision brings the room that its key is known to have.
func (s *Store) ask(ctx context.Context, req request, room *clients.Room) (core.Result, error) {
	q := &question{request: req, store: s, names: redisKeys(s.prefix, req.verb, &req.Step)}
	q.Key, q.Member, q.Charges = "", "", slices.Clone(req.Charges) // The caller may use those again.
	q.caller = s.pipe.Begin(ctx, q.names[0])
	defer q.caller.End()
	q.visit = s.clients.Enter(q.id, q.caller.Node, q.caller, room)
	result, err := q.askInTurn()
	if metCrowd := q.visit.Leave(pipe.MayHaveRun(err)); err != nil {
		if pipe.MayHaveRun(err) {
			q.abandon(&req.Step)
		}
		return core.Result{}, q.explain(err, metCrowd)
	}
	return result, nil
}

func (q *question) askInTurn() (core.Result, error) {
	if q.visit.Turn != nil {
		if err := q.caller.Await(q.visit.Turn); err != nil {
			return core.Result{}, err
		}
		known := q.store.recall(&q.request) // The replies that came meanwhile may have shown a flood.
		if known.isAnswer() {
			return known.refusal, nil
		}
		q.visit.Resume(known.room)
	}
	if q.verb == reset {
		q.visit.Forget(!q.named) // This holds even if the server is down.
	}
	body := packStep(q.verb, &q.Step, q.now)
	err := q.run(q.names, body, q.receive)
	if isMigrating(err) {
		err = q.retryMigrating(body)
	}
	if err != nil {
		return core.Result{}, err
	}
	if q.store.pipe.Failing() {
		q.result.Source = core.SourceImpaired
	}
	return q.result, nil
}

// run calls the script by its hash, and sends its source only if the server lacks it. Each
// step is a call of its own, on the names of one hash tag, since any address may hide shards.
func (q *question) run(names []string, body []byte, receive func(string) (bool, error)) error {
	send := func(command, script any) error {
		args := append(make([]any, 0, 3+len(names)), command, script, len(names))
		for _, name := range names {
			args = append(args, name)
		}
		return q.caller.Send(&pipe.Command{Args: args, Body: body, Hot: q.visit.Crowded, Receive: receive})
	}
	if err := send("evalsha", q.store.hash); pipe.Code(err) != "NOSCRIPT" {
		return err
	}
	return send("eval", q.store.script)
}

// receive runs on the pipe's goroutine, perhaps after the caller has given up.
func (q *question) receive(reply string) (wrote bool, err error) {
	if q.verb == reset {
		q.visit.Forget(!q.named) // Calls that overtook the Reset may have taught the old state again.
		return false, nil
	}
	state, err := unpackReply(reply, q.rates)
	if err != nil {
		return false, err
	}
	state.ByServer = q.now < 0
	result, verdict := q.replay(&state)
	q.visit.Learn(&q.Step, &state, verdict)
	q.result = result
	q.freeOrphans()
	return slices.ContainsFunc(result.Outcomes, func(o core.Outcome) bool { return o.Charged > 0 }), nil
}

// explain tells the limiter whether an error is an outage, and whether the step may have run.
func (q *question) explain(err error, metCrowd bool) error {
	switch timedOut := errors.Is(err, pipe.ErrTimeout) || errors.Is(err, pipe.ErrQueueFull); {
	case q.verb != take:
	case errors.Is(err, pipe.ErrPaused):
		err = fmt.Errorf("%w: %w", core.ErrBacklog, err)
	case timedOut && metCrowd && q.caller.Node.Answering():
		err = fmt.Errorf("%w: the key has more calls waiting than the server can answer: %w", core.ErrBacklog, err)
	}
	if pipe.MayHaveRun(err) && !strings.HasSuffix(err.Error(), unchanged) {
		return err
	}
	return notRun(err)
}
