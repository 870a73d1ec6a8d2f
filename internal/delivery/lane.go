package delivery

import (
	"strconv"
	"strings"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/webhook"
)

const (
	categoryPrefix = "category/"

	// AnyID stands for a segment of a path that is an id.
	AnyID = "*"

	maxHost = 300 // longer than any that resolves
)

// CategoryLane returns the lane of the callbacks that go to a category's handler.
func CategoryLane(category string) string { return categoryPrefix + category }

// CategoryOf undoes [CategoryLane].
func CategoryOf(lane string) (category string, ok bool) {
	return strings.CutPrefix(lane, categoryPrefix)
}

// An Endpoint is a host and the segments of a path, with [AnyID] for each id. The
// deliveries to one endpoint share a lane.
type Endpoint struct {
	Host string // with its port
	Path []string
}

// EndpointOf takes each segment with a digit for an id, unless it is a version such as v2.
func EndpointOf(t webhook.Target) Endpoint {
	const digits = "0123456789"
	path := strings.Split(strings.TrimPrefix(t.Path(), "/"), "/")
	for i, segment := range path {
		isVersion := len(segment) <= 3 && strings.TrimRight(segment, digits) == "v"
		if strings.ContainsAny(segment, digits) && !isVersion {
			path[i] = AnyID
		}
	}
	return Endpoint{t.Host(), path}
}

// Lane hashes the path, which may be a secret.
func (e Endpoint) Lane() string {
	return e.Host[:min(len(e.Host), maxHost)] + "/" + strconv.FormatUint(backend.Hash(strings.Join(e.Path, "/")), 36)
}
