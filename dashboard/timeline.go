package dashboard

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

// A percent is a position in a chart, or a size.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// A tick is a label on an axis.
type tick struct {
	At    percent
	Label string
	Minor bool // it is left out where there is little room
}

const day = 24 * time.Hour

// timelineX places a time, given by its distance from now, on a timeline. The scale
// is logarithmic, so that one axis suits a job that runs every few seconds and
// one that runs every week. What lies beyond its reach is at the edge.
func timelineX(d time.Duration) percent {
	const (
		unit  = 20 * time.Second // below this the scale is nearly linear
		reach = 21 * day
		now   = 60.0
	)
	share := math.Log1p(float64(min(d.Abs(), reach))/float64(unit)) / math.Log1p(float64(reach/unit))
	if d < 0 {
		return percent(now - now*share)
	}
	return percent(now + (100-now)*share)
}

// Axis returns the labels of every timeline.
func (*frame) Axis() []tick {
	var axis []tick
	for _, d := range []time.Duration{-7 * day, -day, -time.Hour, -5 * time.Minute, 0, 5 * time.Minute, time.Hour, day} {
		axis = append(axis, tick{At: timelineX(d), Label: distance(d)})
	}
	return axis
}

// distance labels a time by how far it is from now, on either side.
func distance(d time.Duration) string {
	if d == 0 {
		return "now"
	}
	return display.Duration(d)
}

// A timeline shows a job's recent and coming runs.
type timeline struct {
	Summary      string
	Axis         []tick
	Spans        []mark // the run that is going on, and the lag
	Past, Coming []mark
}

type mark struct {
	At, Width percent
	Tone      tone
	Title     string
}

func (f *frame) timeline(job display.Job, runs []timer.PastRun) timeline {
	t := timeline{Axis: f.Axis()}
	at := func(when time.Time) percent { return timelineX(when.Sub(f.Now)) }
	since := func(when time.Time, color tone, what string) mark {
		return mark{at(when), max(timelineX(0)-at(when), 0), color, what + " since " + exactTime(when)}
	}

	// Failures come last, so that they lie on top where runs crowd together.
	var failures []mark
	for _, r := range slices.Backward(runs) {
		m := mark{At: at(r.Started), Tone: outcomeBadge(r.Outcome).Tone, Title: describeRun(r)}
		if m.Tone == bad {
			failures = append(failures, m)
		} else {
			t.Past = append(t.Past, m)
		}
	}
	t.Past = append(t.Past, failures...)
	if !job.RunningSince.IsZero() {
		running := since(job.RunningSince, busy, "Running")
		t.Spans = append(t.Spans, running)
		t.Past = append(t.Past, running)
	}

	if job.Health == timer.HealthLate && job.Lag > 0 {
		t.Spans = append(t.Spans, since(f.Now.Add(-job.Lag), warn, "Overdue"))
	}
	for _, when := range slices.Backward(job.Coming) {
		switch future := when.After(f.Now); {
		case future && job.Paused:
			t.Coming = append(t.Coming, mark{At: at(when), Tone: idle, Title: "Paused: " + exactTime(when)})
		case future:
			t.Coming = append(t.Coming, mark{At: at(when), Tone: busy, Title: "Coming: " + exactTime(when)})
		case job.Lag > 0:
			t.Coming = append(t.Coming, mark{At: at(when), Tone: warn, Title: "Due since " + exactTime(when)})
		}
	}
	t.Summary = display.Plural(len(runs), "recent run") + ", of which " + display.Count(len(failures)) + " failed"
	return t
}

func describeRun(r timer.PastRun) string {
	return outcomeBadge(r.Outcome).Label + ", " + display.Duration(r.Duration) + ": " + exactTime(r.Started)
}
