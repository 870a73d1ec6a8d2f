package server

import (
	"strings"

	"github.com/timer/timer/internal/delivery"
)

// findCommonLane finds ids that have no digit: if many of a host's lanes differ from an idle
// one in the same segments, it returns the lane that has ids there. Or else each id would
// be an endpoint, and together they would take all the host's places. A path that has
// answered, or has several deliveries, is an endpoint while an eighth of those is free.
func (p *places) findCommonLane(l *lanePlaces) string {
	isEndpoint := p.answeredLast[l.name] || len(l.waiters) > 0
	if l.path == nil || l.busy > 0 || isEndpoint && p.perHost-l.host.busy > p.perHost/8 {
		return ""
	}
	alike, common := map[string]int{}, make([]string, len(l.path))
	for _, other := range l.host.lanes {
		if other.busy == 0 || len(other.path) != len(l.path) {
			continue
		}
		for i, segment := range l.path {
			common[i] = segment
			if segment != other.path[i] {
				common[i] = delivery.AnyID
			}
		}
		key := strings.Join(common, "/")
		alike[key]++
		if alike[key] < max(p.perHost/8, 2) {
			continue
		}
		if lane := (delivery.Endpoint{Host: l.host.name, Path: common}).Lane(); lane != l.name {
			return lane
		}
	}
	return ""
}

func (p *places) noteAnswer(l *lanePlaces) {
	const remembered = 10_000
	switch {
	case !l.answered:
		delete(p.answeredLast, l.name)
	case l.path != nil && !p.answeredLast[l.name]:
		if p.answeredLast == nil || len(p.answeredLast) >= remembered {
			p.answeredLast = map[string]bool{}
		}
		p.answeredLast[strings.Clone(l.name)] = true
	}
}
