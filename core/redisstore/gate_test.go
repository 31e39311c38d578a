package redisstore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBacklogsOfAFewKeysLeaveRoomInTheTrack(t *testing.T) {
	gs := newGates(time.Hour)
	var places []*place
	inside := func(key uint64, calls int) (n int) {
		for range calls {
			pl := gs.enter(identity{key: key}, maxWindow, time.Now())
			if places = append(places, pl); pl.inside {
				n++
			}
		}
		return n
	}
	total := inside(0, 400)
	assert.Equal(t, maxWindow, total)
	for key := range uint64(6) {
		total += inside(1+key, 400)
	}
	assert.Equal(t, 20, inside(100, 20), "another key still has its own places")
	assert.LessOrEqual(t, total+20, crowdedTrips*maxBatch)

	for _, pl := range places {
		pl.leave()
	}
	assert.Empty(t, gs.byKey)
	assert.Equal(t, maxWindow, inside(200, 400), "the shared places are free again")
}
