package backend

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Stamp is a reading of Redis's clock, placed on the local monotonic clock:
// Redis said Now at some moment between Sent and Received. The host's wall
// clock plays no part.
type Stamp struct {
	Now            time.Time
	Sent, Received time.Time
}

// Earliest returns a time that Redis's clock has surely reached.
func (s Stamp) Earliest() time.Time { return s.Now.Add(time.Since(s.Received)) }

// Latest returns a time that Redis's clock has surely not passed.
func (s Stamp) Latest() time.Time { return s.Now.Add(time.Since(s.Sent)) }

// Until returns how long to sleep so that Redis's clock, which shows whole
// microseconds, has reached t.
func (s Stamp) Until(t time.Time) time.Duration {
	return t.Add(time.Microsecond - 1).Truncate(time.Microsecond).Sub(s.Earliest())
}

// Now reads Redis's clock.
func (b *Backend) Now(ctx context.Context) (time.Time, error) {
	return Ask(ctx, b, func(ctx context.Context, c redis.Cmdable) Command[time.Time] { return c.Time(ctx) })
}
