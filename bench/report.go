package main

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"
)

// results are the output of a run.
type results struct {
	Go       string `json:"go"`
	Platform string `json:"platform"`
	CPUs     int    `json:"cpus"`
	Redis    string `json:"redis"`
	Repeat   int    `json:"repeat"`
	Quick    bool   `json:"quick"`
	Lines    []line `json:"rows"`
}

// A line is a row with its verdict.
type line struct {
	Scenario string  `json:"scenario"`
	Work     string  `json:"work"`
	Unit     unit    `json:"unit"`
	Ours     float64 `json:"ours"`
	Peer     string  `json:"peer,omitempty"`
	Theirs   float64 `json:"theirs"`
	Ratio    float64 `json:"ratio,omitempty"`
	Target   string  `json:"target,omitempty"`
	Verdict  string  `json:"verdict,omitempty"`
}

const (
	met    = "met"
	missed = "MISSED"
)

func newResults(s settings) *results {
	return &results{
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.GOMAXPROCS(0),
		Repeat: s.repeat, Quick: s.quick,
	}
}

// report adds rows to the results.
func (b *bench) report(rows ...row) {
	for _, r := range rows {
		l := line{Scenario: b.scenario, Work: r.work, Unit: r.unit, Ours: r.ours, Peer: r.peer, Theirs: r.theirs, Ratio: r.ratio()}
		if r.target != nil {
			var ok bool
			l.Verdict = missed
			l.Target, ok = r.target(r)
			if ok {
				l.Verdict = met
			}
		}
		b.out.Lines = append(b.out.Lines, l)
	}
}

func (r *results) printJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r *results) printTable(w io.Writer) error {
	if _, err := fmt.Fprintf(w, "\n%s\n\n", r.conditions()); err != nil {
		return err
	}
	cells := [][]string{{"SCENARIO", "WORK", "TIMER", "PEER", "ITS FIGURE", "RATIO", "TARGET", "VERDICT"}}
	for _, l := range r.Lines {
		cells = append(cells, l.cells())
	}
	return printColumns(w, cells)
}

func (r *results) conditions() string {
	sizes := "full"
	if r.Quick {
		sizes = "quick"
	}
	return fmt.Sprintf("%s on %s, %d CPUs, Redis %s; %s sizes, medians of %d. A ratio above 1 is in our favour.",
		r.Go, r.Platform, r.CPUs, r.Redis, sizes, r.Repeat)
}

func (l line) cells() []string {
	var theirs, ratio string
	if l.Peer != "" {
		theirs = l.Unit.format(l.Theirs)
	}
	if l.Ratio != 0 {
		ratio = scaled(l.Ratio, "×")
	}
	return []string{l.Scenario, l.Work, l.Unit.format(l.Ours), l.Peer, theirs, ratio, l.Target, l.Verdict}
}

func printScenarios(w io.Writer, list []scenario) error {
	var cells [][]string
	for _, sc := range list {
		cells = append(cells, []string{sc.name, sc.about})
	}
	return printColumns(w, cells)
}

func printColumns(w io.Writer, cells [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, across := range cells {
		if _, err := fmt.Fprintln(table, strings.Join(across, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}
