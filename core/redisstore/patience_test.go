package redisstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// A call whose reply says "try again" just as its time is up waits once more.
func TestPatienceStaysUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := patience{ctx: t.Context(), start: time.Now(), timeout: time.Second}
		assert.ErrorIs(t, p.await(nil), errTimeout)
		assert.ErrorIs(t, p.sleep(migrationPause), errTimeout)
		assert.Equal(t, time.Second, time.Since(p.start))
	})
}

func TestOnlyALongDelayIsTakenForAPause(t *testing.T) {
	const timeout = 10 * time.Millisecond
	for late, wantExtended := range map[time.Duration]bool{time.Millisecond: false, timeout: true} {
		synctest.Test(t, func(t *testing.T) {
			p := patience{ctx: t.Context(), start: time.Now().Add(-timeout - late), timeout: timeout}
			assert.ErrorIs(t, p.await(nil), errTimeout)
			assert.Equal(t, wantExtended, p.extended, late)
		})
	}
}
