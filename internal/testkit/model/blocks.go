package model

import "time"

// owner is whom a counter or block belongs to: a whole key, or one of its members.
type owner struct {
	key, member string
	isMember    bool
}

func (m *model) owner(isMember bool) owner {
	if isMember {
		return owner{m.key, m.member, true}
	}
	return owner{key: m.key}
}

func (m *model) block(isMember bool, d time.Duration) {
	o, end := m.owner(isMember), m.now+micros(d)
	if old, ok := m.blocks[o]; !ok || old < end {
		m.blocks[o] = end
	}
}

// blockedFor is how long the op's key or member is still blocked.
func (m *model) blockedFor() (left time.Duration) {
	for _, isMember := range []bool{false, true} {
		if end, ok := m.blocks[m.owner(isMember)]; ok {
			left = max(left, time.Duration(end-m.now)*time.Microsecond)
		}
	}
	return left
}

func (m *model) reset() {
	for _, s := range m.plan {
		if s.PerMember || m.member == "" {
			m.counter(s).reset()
		}
	}
	delete(m.blocks, m.owner(true))
	if m.member == "" {
		delete(m.blocks, m.owner(false))
	}
}
