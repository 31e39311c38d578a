package pipe

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrTimeout says that a caller's timeout, which is counted in ticks, has run out.
	ErrTimeout = errors.New("redis: no answer within redisstore.Config.Timeout")

	// ErrQueueFull says that a command was turned away at once.
	ErrQueueFull = errors.New("redis: too many calls are waiting for the server")

	// ErrPaused says that the client's own timeout ran out while the ticker stood still. That
	// timeout goes by the wall clock, so the server may be healthy. The breaker still opens after
	// three in a row.
	ErrPaused = errors.New("redis: this process was paused for longer than the client's timeout")

	errSendAgain = errors.New("redis: the command can be sent again")
)

// inDoubt is the error of a command that the server may have carried out.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() error { return e.error }

// MayHaveRun reports whether the server may have carried out a command that ended in err.
func MayHaveRun(err error) bool {
	_, ok := errors.AsType[inDoubt](err)
	return ok
}

// outcome turns what the client said of a call into its caller's error.
func (c *call) outcome() error {
	err := c.err
	switch {
	case err == nil, errors.Is(err, errSendAgain):
		return err
	case Code(err) != "":
		err = fmt.Errorf("redis: %w", err)
	case errors.Is(err, os.ErrDeadlineExceeded) && c.batch.wasPaused():
		err = ErrPaused
	default: // A deadline of the client's must not pass for the caller's.
		err = flatten("redis", err)
	}
	if c.state.Load() == written && !isRejection(c.err) {
		return inDoubt{err}
	}
	return err
}

// flatten returns a new error with the text of err, and puts prefix before it unless it is there.
// A closed client's error is kept as it is, since it tells a caller that trying again is pointless.
func flatten(prefix string, err error) error {
	if errors.Is(err, redis.ErrClosed) {
		return redis.ErrClosed
	}
	return fmt.Errorf("%s: %s", prefix, strings.TrimPrefix(err.Error(), prefix+": "))
}

// isRejection reports whether err is a reply that Redis gives instead of running a
// command. Any other may be from a proxy that has lost the true reply.
func isRejection(err error) bool {
	return refusesWrites(err) ||
		slices.Contains([]string{
			"LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "CROSSSLOT", "NOSCRIPT", "NOAUTH", "NOPERM",
		}, Code(err)) ||
		redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "max number of clients") ||
		redis.HasErrorPrefix(err, "Connection refused") // twemproxy's, when it cannot reach a shard
}

func refusesWrites(err error) bool {
	return slices.Contains([]string{"OOM", "READONLY", "MISCONF", "NOREPLICAS"}, Code(err))
}

// isAnswer reports whether the server did its part. It may want the command again, later or in full.
func isAnswer(err error) bool {
	return err == nil || Code(err) == "TRYAGAIN" || Code(err) == "NOSCRIPT"
}

// isBadConnection reports whether the client has dropped the connection on which it met
// err, and another might be better.
func isBadConnection(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial" && !op.Timeout()
	}
	return Code(err) == "READONLY" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

// Code returns the first word of a server's error, and "" for any other error.
func Code(err error) string {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return code
}
