package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// generatedMark starts the part of the performance page that publish writes.
const generatedMark = "<!-- The rest is written by bench -publish. -->\n"

// publish puts the results of one or more runs into the manual, as tables and a chart.
func publish(in io.Reader, folder string) error {
	var all results
	for decoder := json.NewDecoder(in); decoder.More(); {
		var run results
		if err := decoder.Decode(&run); err != nil {
			return err
		}
		run.Lines = append(all.Lines, run.Lines...)
		all = run
	}
	path := filepath.Join(folder, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	prose, _, found := strings.Cut(string(page), generatedMark)
	if !found || len(all.Lines) == 0 {
		return fmt.Errorf("publishing needs results, and the line %q in %s", generatedMark, path)
	}
	return errors.Join(
		os.WriteFile(path, []byte(prose+generatedMark+all.markdown()), 0o644),
		os.WriteFile(filepath.Join(folder, "performance.svg"), []byte(all.chart()), 0o644))
}

// markdown gives each row once, under its scenario. Rows that lose are bold.
func (r *results) markdown() string {
	var page strings.Builder
	fmt.Fprintf(&page, "\n%s Bold rows miss their target or trail their peer.\n", r.conditions())
	for _, sc := range scenarios() {
		heading := fmt.Sprintf("\n### `%s`: %s\n\n| Work | timer | Peer | Its figure | Ratio | Target |\n|---|--:|---|--:|--:|---|\n", sc.name, sc.about)
		for _, l := range r.Lines {
			if l.Scenario != sc.name {
				continue
			}
			cells := l.cells()[1:7]
			if l.Verdict == missed || l.Ratio != 0 && l.Ratio < 1 {
				cells[0] = "**" + cells[0] + "**"
			}
			if l.Verdict != "" {
				cells[5] += ", " + strings.ToLower(l.Verdict)
			}
			fmt.Fprintf(&page, "%s| %s |\n", heading, strings.Join(cells, " | "))
			heading = ""
		}
	}
	return page.String()
}

// chart draws the rows whose target is a ratio, as bars from 1 on a log scale.
func (r *results) chart() string {
	const width, top, step, labels, one, decade = 1000, 30, 18, 600, 660, 90
	lines := slices.DeleteFunc(slices.Clone(r.Lines), func(l line) bool { return l.Ratio == 0 || !strings.HasSuffix(l.Target, "×") })
	x := func(ratio float64) float64 { return one + decade*math.Log10(min(max(ratio, 0.25), 1000)) }
	height := top + step*len(lines) + 10

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", width, height)
	for _, ratio := range []float64{1, 2, 10, 100, 1000} {
		fmt.Fprintf(&svg, `<path d="M%.0f 22V%d" stroke="#ddd"/>`, x(ratio), height-6)
		fmt.Fprintf(&svg, `<text x="%.0f" y="16" text-anchor="middle">%g×</text>`+"\n", x(ratio), ratio)
	}
	for i, l := range lines {
		y, end, colour := top+step*i, x(l.Ratio), "#2f9e6e"
		if l.Verdict == missed {
			colour = "#d9822b"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels, y+10, html.EscapeString(l.Scenario+": "+l.Work+", against "+l.Peer))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="12" fill="%s"/>`, min(end, one), y, max(math.Abs(end-one), 1), colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", max(end, one)+4, y+10, scaled(l.Ratio, "×"))
	}
	return svg.String() + "</svg>\n"
}
