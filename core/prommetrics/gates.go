package prommetrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
)

// WatchGate reports a gate's figures under name, in place of any gate that had that
// name. They are read at each scrape, so they cost a request nothing.
func (c *Collector) WatchGate(name string, gate *core.Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gates[strings.ToValidUTF8(name, "?")] = gate
}

func gateMetrics() []metric[core.GateStats] {
	desc := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, []string{"gate"}, nil) }
	return []metric[core.GateStats]{
		{desc("sluice_gate_slots", "How many requests a gate lets run at once."),
			prometheus.GaugeValue, func(s core.GateStats) int64 { return int64(s.Slots) }},
		{desc("sluice_gate_running", "Requests that have a slot."),
			prometheus.GaugeValue, func(s core.GateStats) int64 { return int64(s.Running) }},
		{desc("sluice_gate_waiting", "Requests that wait for a slot."),
			prometheus.GaugeValue, func(s core.GateStats) int64 { return int64(s.Waiting) }},
		{desc("sluice_gate_admitted_total", "Requests that got a slot."),
			prometheus.CounterValue, func(s core.GateStats) int64 { return s.Admitted }},
		{desc("sluice_gate_shed_total", "Requests that waited too long for a slot, or lost their place in a full queue."),
			prometheus.CounterValue, func(s core.GateStats) int64 { return s.Shed }},
	}
}
