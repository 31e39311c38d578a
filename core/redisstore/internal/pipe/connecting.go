package pipe

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// connecting is what a lane has done about connections that are slow to open. The lane's lock guards it.
type connecting struct {
	nextDial int64     // the first round of the server's health in which the lane may dial by itself
	warmedAt time.Time // see Lane.warmUp
}

// findDelay is for a trip that has had no connection for half the timeout. If the server refuses
// them, the client retries for longer than callers wait, and they would never learn why. So
// when nothing has been heard since the trip left, and no failure is known, the lane dials once.
func (l *Lane) findDelay(name string, round int64) {
	// Sentinel's dialer opens connections of its own, which could outlive Close.
	if l.node == nil || l.node.Options().Addr == "FailoverClient" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inUse >= l.pool || l.health.failures > 0 || l.health.round != round || round < l.connecting.nextDial {
		return
	}
	l.connecting.nextDial = round + 1
	l.mu.Unlock()
	err := dial(l.node.Options())
	l.mu.Lock()
	if err != nil {
		l.health.clue = err
	} else if round == 0 { // At start-up, the others should be ready as soon as the first is.
		l.warmUp(name)
	}
}

func dial(o *redis.Options) error {
	ctx, cancel := context.WithTimeout(context.Background(), o.DialTimeout)
	defer cancel()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// warmUp has probes open all the connections that the tracks can need, so that not every larger
// burst loses a trip to a new one. It does so at most once a second. The lock must be held.
func (l *Lane) warmUp(name string) {
	if time.Since(l.connecting.warmedAt) < retryEvery {
		return
	}
	l.connecting.warmedAt = time.Now()
	for l.inUse < min(calmTrips+crowdedTrips, l.mostProbes()) {
		l.withConnection(func() { _ = l.probe(name, func() {}) }) // A failure shows in the next trip.
	}
}
