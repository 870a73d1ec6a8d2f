package main

import (
	"fmt"
	"html"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A bar is a published row whose target is a ratio.
type bar struct {
	label  string
	ratio  float64
	missed bool
}

var rowWithRatioTarget = regexp.MustCompile(`(?m)^\| \**(.*?)\** \| [^|]* \| ([^|]*) \| [^|]* \| ([\d.]+)× \| ≥ [\d.]+×, (met|missed) \|$`)

func barsOf(page string) (bars []bar) {
	tables := tablesOf(page)
	for _, sc := range scenarios() {
		for _, cells := range rowWithRatioTarget.FindAllStringSubmatch(tables[sc.name], -1) {
			ratio, _ := strconv.ParseFloat(cells[3], 64) // it has only digits
			bars = append(bars, bar{sc.name + ": " + cells[1] + ", against " + cells[2], ratio, cells[4] == "missed"})
		}
	}
	return bars
}

// chart draws the rows whose target is a ratio, as bars from 1 on a log scale.
func chart(page string) string {
	const width, top, step, labels, one, decade = 1000, 30, 18, 600, 660, 90
	bars := barsOf(page)
	x := func(ratio float64) float64 { return one + decade*math.Log10(min(max(ratio, 0.25), 1000)) }
	height := top + step*len(bars) + 10

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", width, height)
	for _, ratio := range []float64{1, 2, 10, 100, 1000} {
		fmt.Fprintf(&svg, `<path d="M%.0f 22V%d" stroke="#ddd"/>`, x(ratio), height-6)
		fmt.Fprintf(&svg, `<text x="%.0f" y="16" text-anchor="middle">%g×</text>`+"\n", x(ratio), ratio)
	}
	for i, b := range bars {
		y, end, colour := top+step*i, x(b.ratio), "#2f9e6e"
		if b.missed {
			colour = "#d9822b"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels, y+10, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="12" fill="%s"/>`, min(end, one), y, max(math.Abs(end-one), 1), colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", max(end, one)+4, y+10, scaled(b.ratio, "×"))
	}
	return svg.String() + "</svg>\n"
}
