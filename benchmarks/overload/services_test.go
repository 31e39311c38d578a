package overload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const ms, second = time.Millisecond, time.Second

// service has 20 heavy keys, which send load times what it can serve, and light ones, which send a twentieth of that
// capacity. A run lasts 30 times the clients' patience, and at least 10 s. All of it counts, the cold start too.
func service(workers int, work, patience time.Duration, load float64, changes ...change) Scenario {
	capacity, length := float64(workers)/work.Seconds(), max(30*patience, 10*second)
	s := Scenario{
		Name:    fmt.Sprintf("%d workers × %v, patience %v, load %g", workers, work, patience, load),
		workers: workers, work: work, patience: patience,
		heavyKeys: 20, heavyRate: load * capacity, lightRate: capacity / 20, length: length, to: length,
	}
	for _, c := range changes {
		s.Name += ", " + c.name
		c.apply(&s)
	}
	return s
}

type change struct {
	name  string
	apply func(*Scenario)
}

func slower(factor float64) change {
	return change{fmt.Sprint(factor, " times slower for a while"), func(s *Scenario) { s.slowness = during(slowsDown, recovers, factor) }}
}

// mixed makes a part of the requests so many times as costly as the others, and keeps the mean.
func mixed(part, times float64) change {
	cheap := 1 / (1 - part + part*times)
	return change{fmt.Sprintf("%g%% cost %g times more", 100*part, times), func(s *Scenario) {
		s.cost = func(r *rand.Rand) float64 {
			if r.Float64() < part {
				return cheap * times * (0.5 + r.Float64())
			}
			return cheap * (0.5 + r.Float64())
		}
	}}
}

func services() []Scenario {
	var (
		oneKey   = change{"one heavy key", func(s *Scenario) { s.heavyKeys = 1 }}
		replicas = change{"six replicas", func(s *Scenario) { s.replicas = 6 }}
		thrashes = change{"thrashing", func(s *Scenario) { s.thrashes = true }}
		cached   = change{"nine in ten from a cache", func(s *Scenario) { s.cached, s.heavyRate, s.lightRate = 9, 10*s.heavyRate, 10*s.lightRate }}
		ramp     = change{"ramping up to that", func(s *Scenario) { s.ramp = func(progress float64) float64 { return progress } }}
		spike    = change{"a spike of five times that", func(s *Scenario) { s.ramp = during(0.4, 0.6, 5) }}
		decays   = change{"slowing steadily to a fifth", func(s *Scenario) { s.slowness = func(progress float64) float64 { return 1 + 4*progress } }}
		longTail = change{"log-normal costs", func(s *Scenario) { s.cost = func(r *rand.Rand) float64 { return math.Exp(r.NormFloat64() - 0.5) } }}
	)
	return []Scenario{
		service(4, ms, 100*ms, 2),
		service(4, 20*ms, second, 2),
		service(16, 20*ms, second, 2, oneKey),
		service(16, 20*ms, 300*ms, 2),
		service(64, 50*ms, second, 2),
		service(200, 100*ms, second, 0.7),
		service(200, 200*ms, 2*second, 2, oneKey),
		service(1000, second, 5*second, 1.5),
		service(8, 2*second, 30*second, 2),
		service(100, 10*second, time.Minute, 2),
		service(1000, 10*second, time.Minute, 1.5),

		service(32, 50*ms, 2*second, 2, longTail),
		service(64, 100*ms, 3*second, 2, mixed(0.1, 20)),
		service(64, 50*ms, second, 2, mixed(0.2, 1000)),
		service(16, 100*ms, second, 2, cached),

		service(8, 2*ms, 200*ms, 0.7, slower(10)),
		service(16, 20*ms, second, 0.8, slower(5), oneKey),
		service(100, 50*ms, second, 0.8, slower(5)),
		service(300, second, 15*second, 0.8, slower(3)),
		service(64, 40*ms, second, 0.8, decays),
		service(32, 20*ms, second, 2, thrashes),

		service(100, 50*ms, second, 2.5, ramp),
		service(500, 5*second, 30*second, 1.5, ramp),
		service(100, 100*ms, 2*second, 0.6, spike),

		service(32, 20*ms, second, 2, replicas),
		service(600, 500*ms, 3*second, 1.5, replicas),
		service(200, 80*ms, second, 0.8, replicas, slower(3)),
	}
}
