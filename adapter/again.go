package adapter

import (
	"net/http"
	"reflect"

	"github.com/sluice/sluice/internal/holders"
)

// holder is a request's entry among those that hold a gate's slot, or a limiter's permits. A request meets the same
// one again if it is rerouted, or if a router and its parent both mount it. It then needs no second one, or it would wait for itself.
type holder struct {
	set    *holders.Set // nil if the request cannot be recognised
	id     holders.ID
	header http.Header // the reply's, kept here so that no other reply gets its address
}

// newHolder tells requests on net/http apart by their replies. The requests of a batch share a context and
// may share a header, but each has a reply of its own, and so needs a slot of its own.
func newHolder(set *holders.Set, x *Exchange, key, member string) holder {
	if x.ID != 0 {
		return holder{set: set, id: set.ID(x.ID, 0, key, member)}
	}
	if header, _ := x.Header.(http.Header); header != nil {
		return holder{set, set.ID(0, reflect.ValueOf(x.Header).Pointer(), key, member), header}
	}
	return holder{}
}

// find returns the pass with which the request holds its slot or permits already, or nil.
func (h *holder) find() *Pass {
	if h.set == nil {
		return nil
	}
	pass, _ := h.set.Get(h.id).(*Pass)
	return pass
}

// hold makes the pass free something when its request ends. Until its handler returns, later meetings find this pass.
func (p *Pass) hold(h holder, release func()) {
	if p.holder, p.release = h, release; h.set != nil {
		h.set.Add(h.id, p)
	}
}

// leave undoes the entry that hold has made. Behind timeout middleware, an earlier pass may have left before it.
func (p *Pass) leave() {
	h := &p.holder
	if h.set == nil {
		return
	}
	if p.left.Store(true); p.earlier != nil {
		h.set.Add(h.id, p.earlier)
	}
	if p.earlier == nil || p.earlier.left.Load() {
		h.set.Remove(h.id)
	}
}
