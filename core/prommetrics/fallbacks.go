package prommetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
)

// watchFallback reports a limiter's figures for outages, in place of any limiter that had its name.
// They are read at each scrape, since what is owed is written back without any decision.
func (c *Collector) watchFallback(limiter string, stats func() core.FallbackStats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fallbacks[limiter] = stats
}

func fallbackMetrics() []metric[core.FallbackStats] {
	desc := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"limiter"}, nil)
	}
	return []metric[core.FallbackStats]{
		{desc("sluice_replicas", "How many replicas each limit is divided by in an outage."),
			prometheus.GaugeValue, func(s core.FallbackStats) int64 { return int64(s.Replicas) }},
		{desc("sluice_owed_units", "Units that were admitted or settled in an outage, and have yet to be written back."),
			prometheus.GaugeValue, func(s core.FallbackStats) int64 { return s.Owed }},
		{desc("sluice_dropped_units_total", "Units that will never be written back, because too much was owed or the client was closed."),
			prometheus.CounterValue, func(s core.FallbackStats) int64 { return s.Dropped }},
	}
}
