package core

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNothingIsKeptOfWaitersThatHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := MustNew(Config{Limits: []Limit{InFlight(1).PerMember(), InFlight(2), TokenBucket(5, 10*time.Second)}})
		var wg sync.WaitGroup
		for i := range 60 {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Second)
				defer cancel()
				ticket, _ := l.Member(strconv.Itoa(i%3)).WaitReserve(ctx, strconv.Itoa(i%2), 1)
				time.Sleep(time.Second)
				ticket.Release()
			})
		}
		synctest.Wait()
		assert.Positive(t, l.family.queues.refused.Len())
		wg.Wait()
		assert.Zero(t, l.family.queues.refused.Len())
	})
}
