package redisstore

import (
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

// recollection is what this process's memory says of a decision. It can only refuse.
type recollection struct {
	refuses bool
	refusal core.Result

	// mustAsk says that the server should hear of the step even if it is refused.
	// The refusal still stands if the server fails.
	mustAsk bool

	room clients.Room
}

func (r *recollection) isAnswer() bool { return r.refuses && !r.mustAsk }

// recall decides a request on what Redis last said of its key, if that is flooding.
func (s *Store) recall(req *request) recollection {
	state := clients.State{Now: req.now}
	flooding, mustAsk := s.clients.Recall(req.id, &req.Step, req.arrived, &state)
	if !flooding {
		return recollection{room: clients.AnyRoom()}
	}
	outcomes, admitted, changed := req.decide(&state, false)
	known := recollection{refuses: !admitted, refusal: newResult(&state, outcomes), mustAsk: mustAsk || changed}
	known.refusal.Source = core.SourceCache
	known.room = roomIn(&known.refusal, req.Charges)
	return known
}

// roomIn returns how many requests with these charges would fit in what is left.
func roomIn(result *core.Result, charges []core.Charge) clients.Room {
	room := clients.AnyRoom()
	for i, o := range result.Outcomes {
		switch fit := max(charges[i].Capacity-o.Used, 0) / max(charges[i].Cost, 1); {
		case charges[i].Shadow:
		case charges[i].PerMember:
			room.Member = min(room.Member, fit)
		default:
			room.Key = min(room.Key, fit)
		}
	}
	if result.KeyBlock > 0 {
		room.Key = 0
	}
	if result.MemberBlock > 0 {
		room.Member = 0
	}
	return room
}
