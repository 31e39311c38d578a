package adapter

import (
	"net/http"
	"reflect"

	"github.com/sluice/sluice/internal/holders"
)

// holder is a request's entry among those that hold a gate's slot, or a limiter's permits. A request meets the same
// one again if it is rerouted, or if a router and its parent both mount it. It then passes, or it would wait for itself.
type holder struct {
	set     *holders.Set // nil if the request cannot be recognised
	id      holders.ID
	request any // what id.Request points to, kept here so that no other request gets its address
}

// newHolder tells requests apart by their replies. The requests of a batch share a context and may share a header,
// but each has a reply of its own, and so needs a slot of its own.
func newHolder(set *holders.Set, x *Exchange, key, member string) holder {
	request := x.ID
	if header, ok := x.Header.(http.Header); ok && request == nil && header != nil {
		request = x.Header
	}
	if request == nil {
		return holder{}
	}
	return holder{set, holders.ID{Request: reflect.ValueOf(request).Pointer(), Key: key, Member: member}, request}
}

// first returns the pass with which the request holds its slot or permits already, or nil.
func (h *holder) first() *Pass {
	if h.set == nil {
		return nil
	}
	pass, _ := h.set.Get(h.id).(*Pass)
	return pass
}

func (p *Pass) hold(h holder, release func()) {
	if p.holder, p.release = h, release; h.set != nil {
		h.set.Add(h.id, p)
	}
}

// again returns the pass for a second meeting. It frees nothing, but still watches for a hijack.
func (p *Pass) again(x *Exchange, keepTicket bool) *Pass {
	return &Pass{ctx: x.Context, ticket: p.ticket, keepTicket: keepTicket, mayHijack: p.mayHijack, first: p}
}
