// Command bench measures the library beside its peers, in one run, on a real
// redis-server that it starts, and prints the ratios and their targets.
//
//	go run .                  # everything
//	go run . -list            # the scenarios
//	go run . -quick limit     # the scenarios whose names start with limit/, at a small size
//	go run . -cpuprofile cpu.out -repeat 1 limit/distinct
//	go run . -json | go run . -publish ..
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
)

// settings are the command line.
type settings struct {
	quick, list, json, check bool
	repeat                   int
	cpuProfile, publish      string
	names                    []string
}

func main() {
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func start() error {
	if role := os.Getenv(childVariable); role != "" {
		return runChild(role, os.Args[1:])
	}
	var s settings
	flag.BoolVar(&s.quick, "quick", false, "use small sizes, whose figures are rough")
	flag.BoolVar(&s.list, "list", false, "list the scenarios and exit")
	flag.BoolVar(&s.json, "json", false, "print JSON instead of a table")
	flag.BoolVar(&s.check, "check", false, "fail if a target is missed")
	flag.IntVar(&s.repeat, "repeat", 3, "report the median of this many runs")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile to `file`; go tool pprof -tagfocus side=timer leaves out the peers")
	flag.StringVar(&s.publish, "publish", "", "measure nothing, but write the JSON on standard input into RESULTS.md and the chart of the clone in `folder`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run . [flags] [scenario ...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if s.publish != "" {
		return publish(os.Stdin, s.publish)
	}
	s.names = flag.Args()
	if s.repeat < 1 {
		return fmt.Errorf("-repeat is %d, and must be at least 1", s.repeat)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runAll(ctx, s)
}

func runAll(ctx context.Context, s settings) (err error) {
	chosen, err := choose(scenarios(), s.names)
	if err != nil {
		return err
	}
	if s.list {
		return printScenarios(os.Stdout, chosen)
	}
	if s.cpuProfile != "" {
		file, createErr := os.Create(s.cpuProfile)
		if createErr != nil {
			return createErr
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, file.Close())
		}()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}

	// A scenario that fails does not cost the figures of the others.
	out := newResults(s)
	for _, sc := range chosen {
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", sc.name, sc.about)
		if failure := runScenario(ctx, sc, s, out); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", sc.name, failure))
		}
	}
	if s.check && slices.ContainsFunc(out.Lines, func(l line) bool { return l.Verdict == missed }) {
		err = errors.Join(err, errors.New("a target was missed"))
	}
	if s.json {
		return errors.Join(err, ctx.Err(), out.printJSON(os.Stdout))
	}
	return errors.Join(err, ctx.Err(), out.printTable(os.Stdout))
}

// choose returns the scenarios that names select, or all if there are no names.
func choose(all []scenario, names []string) ([]scenario, error) {
	if len(names) == 0 {
		return all, nil
	}
	var chosen []scenario
	for _, name := range names {
		before := len(chosen)
		prefix := strings.TrimSuffix(strings.ToLower(name), "/") + "/"
		for _, sc := range all {
			if strings.HasPrefix(sc.name+"/", prefix) {
				chosen = append(chosen, sc)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no scenario is called %q: -list shows them, and flags go before names", name)
		}
	}
	return chosen, nil
}
