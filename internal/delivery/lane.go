package delivery

import (
	"regexp"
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

// nameWithDigits matches the likes of v2, oauth2 and s3-export. It never changes.
var nameWithDigits = regexp.MustCompile(`^[a-z_.-]*([a-z]\d{1,3}|\d{1,3}[a-z])[a-z_.-]*$`)

// EndpointOf takes each segment with a digit for an id, unless it reads as a name.
func EndpointOf(t webhook.Target) Endpoint {
	path := strings.Split(strings.TrimPrefix(t.Path(), "/"), "/")
	for i, segment := range path {
		if strings.ContainsAny(segment, "0123456789") && !nameWithDigits.MatchString(segment) {
			path[i] = AnyID
		}
	}
	return Endpoint{t.Host(), path}
}

// Lane hashes the path, which may be a secret.
func (e Endpoint) Lane() string {
	return e.Host[:min(len(e.Host), maxHost)] + "/" + strconv.FormatUint(backend.Hash(strings.Join(e.Path, "/")), 36)
}
