package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const tableStart = "\n## `"

// publish writes results into a clone's bench/RESULTS.md and the manual's chart. The
// scenarios that were not run keep their tables.
func publish(in io.Reader, clone string) error {
	path := filepath.Join(clone, "bench", "RESULTS.md")
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	tables, conditions := tablesOf(string(old)), ""
	for decoder := json.NewDecoder(in); decoder.More(); {
		var run results
		if err := decoder.Decode(&run); err != nil {
			return err
		}
		conditions = run.conditions()
		for _, sc := range scenarios() {
			if table := run.table(sc); table != "" {
				tables[sc.name] = table
			}
		}
	}
	if conditions == "" {
		return errors.New("there are no results to publish; pipe in those of -json")
	}

	var page strings.Builder
	fmt.Fprintf(&page, "# Results\n\nWritten by `-publish`; [Performance](../docs/performance.md) has the method.\n%s\n"+
		"Bold rows miss their target or trail their peer.\n", conditions)
	for _, sc := range scenarios() {
		page.WriteString(tables[sc.name])
	}
	return errors.Join(
		os.WriteFile(path, []byte(page.String()), 0o644),
		os.WriteFile(filepath.Join(clone, "docs", "performance.svg"), []byte(chart(page.String())), 0o644))
}

// tablesOf returns a page's tables with their headings, by scenario.
func tablesOf(page string) map[string]string {
	tables := make(map[string]string)
	for _, table := range strings.Split(page, tableStart)[1:] {
		name, _, _ := strings.Cut(table, "`")
		tables[name] = tableStart + table
	}
	return tables
}

// table returns a scenario's rows under its heading, or nothing if it was not run.
func (r *results) table(sc scenario) string {
	var rows strings.Builder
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
		fmt.Fprintf(&rows, "| %s |\n", strings.Join(cells, " | "))
	}
	if rows.Len() == 0 {
		return ""
	}
	return tableStart + sc.name + "`: " + sc.about + "\n\n| Work | timer | Peer | Its figure | Ratio | Target |\n|---|--:|---|--:|--:|---|\n" + rows.String()
}
