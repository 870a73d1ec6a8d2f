package dashboard

import (
	"slices"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

// A barChart has columns of equal width.
type barChart struct {
	Summary string
	Bars    []bar
	Scale   []tick // from the top down
	Axis    []tick
}

// A bar stands in the middle of its column.
type bar struct {
	Column, ColumnWidth percent
	Height              percent
	Tone                tone
	Title               string
}

func (b bar) X() percent     { return b.Column + b.ColumnWidth*0.14 }
func (b bar) Width() percent { return b.ColumnWidth * 0.72 }
func (b bar) Y() percent     { return 100 - b.Height }

// newBar returns the bar in column i of n. Any share above 0 is tall enough to see.
func newBar(i, n int, share float64, t tone, title string) bar {
	width := 100 / percent(n)
	b := bar{Column: percent(i) * width, ColumnWidth: width, Tone: t, Title: title}
	if share > 0 {
		b.Height = max(percent(100*share), 3)
	}
	return b
}

func scale(top, half string) []tick {
	return []tick{{At: 0, Label: top}, {At: 50, Label: half}, {At: 100, Label: "0"}}
}

// roundUp returns the first of 2, 4, 6, 8, 10, 20, 40 ... that is at least n. Half of it is round too.
func roundUp(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{2, 4, 6, 8, 10} {
			if step*power >= n {
				return step * power
			}
		}
	}
}

// roundUpDuration is roundUp in the largest unit that d exceeds.
func roundUpDuration(d time.Duration) time.Duration {
	unit := time.Millisecond
	for _, larger := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		if d > larger {
			unit = larger
		}
	}
	return time.Duration(roundUp(int64((d+unit-1)/unit))) * unit
}

// historyChart shows how long each run took, with the newest on the right.
func (f *frame) historyChart(runs []timer.PastRun) barChart {
	const kept = 20
	var longest time.Duration
	for _, r := range runs {
		longest = max(longest, r.Duration)
	}
	top, columns := roundUpDuration(longest), max(kept, len(runs))
	chart := barChart{
		Summary: "The longest of " + display.Plural(len(runs), "run") + " took " + display.Duration(longest),
		Scale:   scale(display.Duration(top), display.Duration(top/2)),
	}
	for age, r := range slices.Backward(runs) {
		b := newBar(columns-1-age, columns, float64(max(r.Duration, 1))/float64(top), outcomeBadge(r.Outcome).Tone, describeRun(r))
		chart.Bars = append(chart.Bars, b)
		if age%3 == 1 {
			chart.Axis = append(chart.Axis, tick{b.Column + b.ColumnWidth/2, f.When(r.Started).Relative, age%6 != 1})
		}
	}
	return chart
}

// dueEdges are the edges between a histogram's columns, as distances from now.
// The columns widen away from now, as a timeline's scale does.
func dueEdges() []time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return []time.Duration{
		-day, -6 * h, -h, -15 * m, -5 * m, -m,
		0, 10 * s, 30 * s, m, 2 * m, 5 * m, 10 * m, 30 * m, h, 2 * h, 6 * h, 12 * h, day, 2 * day, 4 * day, 7 * day, 30 * day,
	}
}

// dueAxis returns the labels of every histogram.
func dueAxis() []tick {
	major := []time.Duration{-day, -time.Hour, 0, time.Minute, 10 * time.Minute, 2 * time.Hour, day, 7 * day}
	edges := dueEdges()
	axis := make([]tick, len(edges))
	for i, edge := range edges {
		axis[i] = tick{100 * percent(i+1) / percent(len(edges)+1), distance(edge), !slices.Contains(major, edge)}
	}
	return axis
}

// dueChart shows when tasks fall due, given how many do up to each of dueEdges, and beyond.
func dueChart(counts []int) barChart {
	edges, top := dueEdges(), roundUp(int64(slices.Max(counts)))
	chart := barChart{Axis: dueAxis(), Scale: scale(abbreviate(top), abbreviate(top/2))}
	var due, later int
	for i, n := range counts {
		color := busy
		if i < len(edges) && edges[i] <= 0 {
			color = warn
			due += n
		} else {
			later += n
		}
		chart.Bars = append(chart.Bars, newBar(i, len(counts), float64(n)/float64(top), color, display.Plural(n, "task")+" "+dueWords(edges, i)))
	}
	chart.Summary = display.Plural(due, "task") + " due, and " + display.Count(later) + " to come"
	return chart
}

func dueWords(edges []time.Duration, column int) string {
	switch {
	case column == 0:
		return "due for over " + display.Duration(edges[0])
	case column == len(edges):
		return "due in over " + display.Duration(edges[column-1])
	case edges[column] <= 0:
		return "due for " + display.Duration(edges[column]) + " to " + display.Duration(edges[column-1])
	}
	return "due in " + display.Duration(edges[column-1]) + " to " + display.Duration(edges[column])
}

// abbreviate writes a round number in few characters.
func abbreviate(n int64) string {
	switch {
	case n >= 1e6:
		return display.Count(n/1e6) + "M"
	case n >= 1e3:
		return display.Count(n/1e3) + "k"
	}
	return display.Count(n)
}
