package redisstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
)

// unchanged ends the errors that the script gives before its first write.
const unchanged = "(nothing was changed)"

var (
	errTimeout   = errors.New("redis: no answer within redisstore.Config.Timeout")
	errQueueFull = errors.New("redis: too many calls are waiting for the server")
	errBadReply  = errors.New("redis: the script's reply has the wrong shape")
)

// notRun marks the error of a step that certainly changed nothing.
func notRun(err error) error { return fmt.Errorf("%w: %w", core.ErrUnavailable, err) }

// explain turns the error that the client gave for c into a store's.
func explain(c *call, err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		err = errTimeout // the context was the trip's, and must not pass for the caller's
	} else {
		err = fmt.Errorf("redis: %w", err)
	}
	if c.state.Load() != written || precedesWrites(err) {
		return notRun(err)
	}
	return err
}

// precedesWrites reports whether err is a reply that is known to come before a
// script has written. Any other may be from a proxy that lost the true reply.
func precedesWrites(err error) bool {
	return refusesWrites(err) || redis.HasErrorPrefix(err, "") && strings.HasSuffix(err.Error(), unchanged) ||
		hasCode(err, "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "CROSSSLOT", "NOSCRIPT", "NOAUTH")
}

// refusesWrites reports whether err says that the server is full or read-only.
// Redis 6 puts a script's position before the code.
func refusesWrites(err error) bool {
	if err == nil {
		return false
	}
	codes, text := []string{"OOM", "READONLY", "MISCONF", "NOREPLICAS"}, err.Error()
	return hasCode(err, codes...) ||
		strings.HasSuffix(text, unchanged) && slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(text, code) })
}

// isMigrating reports whether only some of a step's counters are on the node that
// was asked, because their cluster slot is being moved.
func isMigrating(err error) bool { return hasCode(err, "TRYAGAIN") }

func hasCode(err error, codes ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return false
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return slices.Contains(codes, code)
}
