package turn

import (
	"context"
	"time"

	"github.com/timer/timer/internal/calendar"
)

// Scheduled calls fn if a slot of schedule has come since its last success, and no
// more than maxLateness ago, unless that is 0.
func (t Turn) Scheduled(ctx context.Context, schedule calendar.Schedule, maxLateness time.Duration, fn func(context.Context) error) (ran bool, err error) {
	s := t.Slots(Plan{Schedule: schedule, MaxLateness: maxLateness})
	advice, err := s.Claim(ctx, Local{})
	if advice.Grant == nil {
		t.log(advice.Reports...)
		return false, t.Wrap(err)
	}
	return advice.Grant.runInline(ctx, advice.Reports, fn, func(ctx context.Context, result Result) error {
		_, err := s.Finish(ctx, advice.Grant, result, Local{})
		return err
	})
}
