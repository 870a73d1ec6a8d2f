package timer

import (
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
)

// Schedule is a calendar: a fixed set of slots. [Cron] and [Daily] make the
// usual ones, and any type with this method is one too.
//
// Next must depend on its argument alone, because it is asked about the past
// as well as the future, and must be safe for concurrent use. A String method,
// if there is one, describes the schedule to operators.
type Schedule interface {
	// Next returns the first slot later than after, or zero if there are no
	// more. An answer that is not later than after counts as zero.
	Next(after time.Time) time.Time
}

// Cron returns the schedule of a cron spec in loc. A nil loc is UTC, and a
// prefix such as "CRON_TZ=Europe/Berlin " wins over loc.
//
// The spec has five fields (minute, hour, day of month, month, day of week),
// or six with seconds first, or is one of @hourly, @daily, @weekly, @monthly
// and @yearly. Names may be in any case, and Sunday is 0 or 7. The day of month
// also takes L, L-3, LW and 15W, and the day of week FRI#3 and 5L. As in
// crontab, a day matches if either day field does, unless one begins with *.
//
// When the clocks change, a spec that matches every hour follows elapsed time,
// and any other follows the rule of [Daily], except that with * in its minutes it
// runs on both passes of a repeated hour.
//
// A spec that can never fire, a step larger than its field, and @every are
// errors. Use [Every] for an interval. So are two forms that other schedulers read
// differently: a numeric weekday beside ?, and a week of days beside a weekday.
func Cron(spec string, loc *time.Location) (Schedule, error) {
	schedule, err := calendar.Cron(spec, loc)
	return schedule, backend.Invalid(err)
}

// Daily returns the schedule of a time of day in loc, on the given days, or on
// every day if none is given. A nil loc is UTC. Write the time as "9:05",
// "21:05:30", "9:05pm", "9 PM", "noon" or "midnight".
//
// It has one slot on every matching day. A time that the clocks skip moves
// forward by the length of the gap, so 02:30 becomes 03:30. A time that they
// repeat counts on its first pass.
func Daily(at string, loc *time.Location, days ...time.Weekday) (Schedule, error) {
	schedule, err := calendar.Daily(at, loc, days...)
	return schedule, backend.Invalid(err)
}
