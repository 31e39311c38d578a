package redisstore

import (
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

// cachedDecision is what the deny cache says of a request. It can only refuse.
type cachedDecision struct {
	refuses bool
	refusal core.Result

	// mustSend says that the step should go to the server even if it is refused. The refusal still
	// stands if the server fails.
	mustSend bool

	headroom clients.Headroom
}

func (d *cachedDecision) isFinal() bool { return d.refuses && !d.mustSend }

// checkDenyCache decides a request on its key's cached counters, which only a flooding key has.
func (s *Store) checkDenyCache(req *request) cachedDecision {
	state := clients.State{Now: req.now}
	flooding, mustSend := s.clients.Lookup(req.id, &req.Step, req.arrived, &state)
	if !flooding {
		return cachedDecision{headroom: clients.MaxHeadroom()}
	}
	outcomes, admitted, changed := req.decide(&state, false)
	cached := cachedDecision{refuses: !admitted, refusal: newResult(&state, outcomes), mustSend: mustSend || changed}
	cached.refusal.Source = core.SourceCache
	cached.headroom = headroomIn(&cached.refusal, req.Charges)
	return cached
}

// headroomIn returns how many requests with these charges would fit in what is left.
func headroomIn(result *core.Result, charges []core.Charge) clients.Headroom {
	headroom := clients.MaxHeadroom()
	for i, o := range result.Outcomes {
		switch fit := max(charges[i].Capacity-o.Used, 0) / max(charges[i].Cost, 1); {
		case charges[i].Shadow:
		case charges[i].PerMember:
			headroom.Member = min(headroom.Member, fit)
		default:
			headroom.Key = min(headroom.Key, fit)
		}
	}
	if result.KeyBlock > 0 {
		headroom.Key = 0
	}
	if result.MemberBlock > 0 {
		headroom.Member = 0
	}
	return headroom
}
