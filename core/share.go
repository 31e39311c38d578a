package core

import (
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// SetReplicas changes [Config.Replicas] for the limiter and all its plans; less than 1 means 1.
// It is safe to call at any time. During an outage it applies from the next decision, and
// what this process has admitted stays counted.
func (l *Limiter) SetReplicas(n int) { l.family.replicas.Store(int64(max(n, 1))) }

// shareOf returns the plan that stands in for p under [FailLocal]: this replica's part of each
// limit, in family.local. It is nil in other modes, and if p's store cannot fail.
func (f *family) shareOf(p *plan) *plan {
	if f.local == nil || p.memory != nil {
		return nil
	}
	replicas := f.replicas.Load()
	if share := p.share.Load(); share != nil && share.replicas == replicas {
		return share
	}
	parts, whole := make([]rule, len(p.rules)), make([]int64, len(p.rules))
	for i, r := range p.rules {
		parts[i], whole[i] = r, r.N
		parts[i].N, parts[i].Capacity = algorithm.Part(r.N, replicas), algorithm.Part(r.Capacity, replicas)
	}
	share := newPlan(f.name, f.local, parts)
	share.replicas = replicas
	share.memory.StandIn(whole, replicas)
	p.share.Store(share)
	return share
}

// asking is called before the store is, so that its answer can be put in order with others.
func (f *family) asking() memory.Stamp {
	if f.local == nil {
		return 0
	}
	return f.local.counters.Stamp()
}

// hear tells the share what the store has said of key. The outcomes are nil if it spoke only of blocks.
func (l *Limiter) hear(key string, asked memory.Stamp, result *Result, outcomes []memory.Outcome) {
	if result.Source == SourceCache { // It was heard when the server said it.
		return
	}
	if share := l.family.shareOf(l.plan); share != nil {
		share.memory.Hear(l.owner(key), &memory.Answer{
			Asked: asked, At: result.Now.UnixMicro(), Doubtful: result.Source == SourceImpaired,
			Blocks: algorithm.Blocks{Key: result.KeyBlock, Member: result.MemberBlock}, Outcomes: outcomes,
		})
	}
}

// hearSettled tells the share of changes that the store has made for the ticket.
func (t *Ticket) hearSettled(asked memory.Stamp, changes []receipt) {
	share := t.family.shareOf(t.plan)
	if share == nil {
		return
	}
	settled := make([]memory.Settled, maxLimits)[:len(changes)]
	for i, c := range changes {
		settled[i] = memory.Settled{Units: c.units, WindowEnd: t.at + t.counters[i].resetAfter.Microseconds()}
	}
	share.memory.HearSettled(t.owner, asked, settled)
}
