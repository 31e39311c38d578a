package pipe

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// A bubble's timers are never late, so this moves back the time at which the first was due.
func TestTickerMakesUpForALateTimerButNotForAPause(t *testing.T) {
	for late, madeUp := range map[time.Duration]time.Duration{
		0:                      0,
		400 * time.Microsecond: 400 * time.Microsecond,
		5 * time.Second:        time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			tk, startTick := &ticker{period: 10 * time.Millisecond}, time.Now()
			last := tk.after(timeoutTicks)
			tk.mu.Lock()
			tk.due = tk.due.Add(-late)
			tk.mu.Unlock()
			<-last.Done()
			assert.Equal(t, 100*time.Millisecond-madeUp, time.Since(startTick), "%v late", late)
		})
	}
}
