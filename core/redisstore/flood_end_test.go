package redisstore

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

func TestAQuietFloodIsKeptOnlyWhileItsOwnServerFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, dead, alive := newFloods(), &lane{}, &lane{}
		dead.health.noteFailure(errors.New("down"), time.Now())
		for key, l := range []*lane{dead, alive} {
			refused := &call{verb: take, id: identity{key: uint64(key)}, lane: l, amongOthers: true, sent: time.Now(), result: core.Result{KeyBlock: time.Hour}}
			for range floodCalls {
				fs.learn(refused, &state{}, time.Now())
			}
		}
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, []identity{{key: 0}}, slices.Collect(maps.Keys(fs.byKey)))
		time.Sleep(failureMemory)
		synctest.Wait()
		assert.Empty(t, fs.byKey)
	})
}
