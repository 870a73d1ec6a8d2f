package check_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/e2e/internal/check"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

type events = []history.Event

// at returns the time ms milliseconds into a made-up history.
func at(ms int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(ms) * time.Millisecond) }

// A run is a made-up run. It succeeds unless it says otherwise.
type run struct {
	lane, failure            string
	process, id              string
	start, slot, begin, end  int
	token, attempt           int
	fails, confirmed, killed bool
}

func runs(job workload.Job, list ...run) (h events) {
	for i, r := range list {
		e := history.Event{Op: history.Begin, At: at(r.begin), Process: r.process, Name: job.Name, ID: r.id, Lane: r.lane,
			Start: at(r.start), Slot: at(r.slot), Token: at(r.begin).UnixMicro() + int64(i), Attempt: max(r.attempt, 1)}
		if r.token != 0 {
			e.Token = at(0).UnixMicro() + int64(r.token)
		}
		h = append(h, e)
		e.Op, e.At, e.Error = history.End, at(max(r.end, r.begin+10)), r.failure
		if r.fails {
			e.Error = "failed"
		}
		if !r.killed {
			h = append(h, e)
		}
		if e.Op = history.Confirm; r.confirmed {
			h = append(h, e)
		}
	}
	return h
}

func fault(effect history.Effect, process string, from, to int) events {
	return events{{Op: history.Fault, Effect: effect, Process: process, Since: at(from), At: at(to), Start: at(from)}}
}

func stall(process string, from, to int) events {
	return events{{Op: history.Stall, Process: process, Since: at(from), At: at(to)}}
}

func task(op history.Op, due int) events {
	return events{{Op: op, Process: "a", Name: workload.Tasks.Name, ID: "x", Since: at(0), At: at(1), Slot: at(due)}}
}

// says is what the store of one instance of a process says about waiting for a replica.
func says(op history.Op, process, instance string, ms int) events {
	return events{{Op: op, Process: process, ID: instance, At: at(ms)}}
}

func turns(times ...int) (h events) {
	for _, ms := range times {
		h = append(h, history.Event{Op: history.Allow, Name: workload.Limit.Name, Since: at(ms), At: at(ms + 1)})
	}
	return h
}

// recovery is the end of a fault at 0, and all work going on at ms.
func recovery(ms int) events {
	h := events{{Op: history.Healed, At: at(0)}}
	for _, job := range workload.Recurring() {
		h = append(h, history.Event{Op: history.Deliver, Name: job.Name, ID: "y", At: at(ms)})
	}
	for _, node := range workload.Nodes() {
		h = append(h, history.Event{Op: history.Accept, Process: node, Name: workload.Tasks.Name, ID: "y", At: at(ms)})
	}
	return h
}

func TestVerdicts(t *testing.T) {
	var (
		twice      = runs(workload.Latest, run{process: "a"}, run{process: "b", begin: 2500, attempt: 2})
		overlap    = runs(workload.Long, run{process: "a", end: 3000}, run{process: "b", slot: 2000, begin: 2000})
		confirmed  = runs(workload.Scheduled, run{process: "a", confirmed: true}, run{process: "b", begin: 2500})
		fallen     = runs(workload.Latest, run{process: "a", token: 9}, run{process: "b", begin: 3000, token: 5, fails: true})
		secondTry  = runs(workload.Latest, run{begin: 2000, attempt: 2})
		skipped    = runs(workload.EverySlot, run{}, run{slot: 500, begin: 500})
		accepted   = task(history.Accept, 50)
		revived    = slices.Concat(task(history.Cancel, 50), runs(workload.Tasks, run{id: "x", begin: 50}))
		crash      = fault(history.Deposes, "", 0, 99)
		stopped    = says(history.StopsWaiting, "a", "a1", -900)
		killedOnce = []run{{process: "a", killed: true}, {process: "b", begin: 2500, attempt: 2}}
	)
	for name, c := range map[string]struct {
		history []events
		want    check.Rule
	}{
		"slots in order":                   {[]events{runs(workload.EverySlot, run{}, run{slot: 250, begin: 250})}, ""},
		"a run before its slot":            {[]events{runs(workload.Latest, run{slot: 1})}, check.Early},
		"a slot twice":                     {[]events{twice}, check.Repeat},
		"twice, with replies dropped":      {[]events{twice, fault(history.Harmless, "a", 0, 99)}, check.Repeat},
		"twice, another process cut off":   {[]events{twice, fault(history.Interrupts, "c", 0, 99)}, check.Repeat},
		"twice, cut off long before":       {[]events{twice, fault(history.Interrupts, "a", -9000, -5000)}, check.Repeat},
		"twice, the holder cut off":        {[]events{twice, fault(history.Interrupts, "a", 0, 2500)}, ""},
		"twice, after a hiccup":            {[]events{twice, stall("a", 0, 600), stall("", 0, 600)}, check.Repeat},
		"twice, after a long stall":        {[]events{twice, stall("a", 0, 2000)}, ""},
		"a recorded run twice":             {[]events{confirmed, fault(history.Interrupts, "a", 0, 2500)}, check.Repeat},
		"a recorded run twice, after loss": {[]events{confirmed, fault(history.Forgets, "", 0, 2000)}, ""},
		"twice, before the loss":           {[]events{confirmed, fault(history.Forgets, "", 9000, 9500)}, check.Repeat},
		"a takeover":                       {[]events{runs(workload.Latest, killedOnce...), fault(history.Kills, "a", 5, 9)}, ""},
		"a takeover in spite of AtMostOnce": {
			[]events{runs(workload.Careful, killedOnce...), fault(history.Kills, "a", 5, 9)}, check.Repeat},
		"a one-shot again":                  {[]events{runs(workload.OneShot, run{}, run{slot: 4000, begin: 4000})}, check.Repeat},
		"a run that never returns":          {[]events{runs(workload.Latest, run{killed: true})}, check.Clean},
		"two holders":                       {[]events{overlap}, check.Overlap},
		"two holders, Redis away":           {[]events{overlap, fault(history.Interrupts, "", 0, 3000), stall("", 0, 3000)}, check.Overlap},
		"two holders, one frozen":           {[]events{overlap, stall("a", 100, 3000)}, ""},
		"a token that falls":                {[]events{fallen, fault(history.Forgets, "", 0, 2000)}, check.Tokens},
		"a token twice":                     {[]events{runs(workload.Latest, run{token: 4}, run{slot: 300, begin: 300, token: 4})}, check.Tokens},
		"an attempt that nobody made":       {[]events{secondTry, fault(history.Harmless, "", 0, 2000)}, check.Attempts},
		"an attempt lost in a kill":         {[]events{secondTry, fault(history.Kills, "b", 0, 9)}, ""},
		"a claim that outlived its process": {[]events{runs(workload.Tasks, run{id: "x", slot: 2050, begin: 2100, attempt: 2}), fault(history.Kills, "b", 0, 9)}, ""},
		"a skipped slot":                    {[]events{skipped, fault(history.Interrupts, "", 0, 500)}, check.Lost},
		"a slot left unfinished":            {[]events{runs(workload.EverySlot, run{fails: true}, run{slot: 250, begin: 250})}, check.Lost},
		"a pause for no reason":             {[]events{runs(workload.EverySlot, run{}, run{slot: 250, begin: 2250})}, check.Progress},
		"a pause that a stall made long":    {[]events{runs(workload.EverySlot, run{}, run{slot: 250, begin: 2250}), stall("a", 0, 900)}, ""},
		"windows that tile":                 {[]events{runs(workload.Window, run{start: -400}, run{slot: 600, begin: 600})}, ""},
		"a gap between windows":             {[]events{runs(workload.Window, run{start: -400}, run{start: 400, slot: 800, begin: 800})}, check.Tiling},
		"a failed window passed over":       {[]events{runs(workload.Window, run{start: -400, fails: true}, run{slot: 400, begin: 400})}, check.Tiling},
		"a window twice":                    {[]events{runs(workload.Window, run{start: -400}, run{start: -400, begin: 400})}, check.Repeat},
		"two successes in a period":         {[]events{runs(workload.OnceEvery, run{end: 100}, run{begin: 399})}, check.Limit},
		"a success after a failure":         {[]events{runs(workload.OnceEvery, run{fails: true}, run{begin: 20})}, ""},
		"a burst, then the rate":            {[]events{turns(0, 0, 0, 200, 400, 600)}, ""},
		"more than the burst and rate":      {[]events{turns(0, 0, 0, 100, 150)}, check.Limit},
		"a task that runs":                  {[]events{task(history.Accept, 50), runs(workload.Tasks, run{id: "x", begin: 50})}, ""},
		"a task before its time":            {[]events{task(history.Accept, 50), runs(workload.Tasks, run{id: "x", begin: 49})}, check.Early},
		"a task that only fails":            {[]events{task(history.Accept, 0), runs(workload.Tasks, run{id: "x", fails: true})}, check.Lost},
		"a task lost in an outage":          {[]events{task(history.Accept, 50), fault(history.Interrupts, "", 0, 99)}, check.Lost},
		"a task lost with its write":        {[]events{task(history.Accept, 50), fault(history.Forgets, "", 0, 99)}, ""},
		"a task lost in a crash":            {[]events{accepted, crash}, check.Lost},
		"a cancel lost in a crash":          {[]events{revived, crash}, check.Answer},
		"a wrong answer after a crash":      {[]events{task(history.Wrong, 50), crash}, check.Answer},
		"a result lost in a crash":          {[]events{confirmed, crash}, ""},
		"a task lost, not waited for":       {[]events{accepted, crash, stopped}, ""},
		"a cancel lost, not waited for":     {[]events{revived, crash, stopped}, ""},
		"not waited for, and no crash":      {[]events{accepted, stopped}, check.Lost},
		"the store was waiting again":       {[]events{accepted, crash, stopped, says(history.Waits, "a", "a1", -5)}, check.Lost},
		"its twin was waiting again":        {[]events{accepted, crash, stopped, says(history.Waits, "a", "a2", -5)}, ""},
		"another store had stopped":         {[]events{accepted, crash, says(history.StopsWaiting, "b", "b1", -5)}, check.Lost},
		"it stopped after the crash":        {[]events{accepted, crash, says(history.StopsWaiting, "a", "a1", 2000)}, check.Lost},
		"a task twice":                      {[]events{runs(workload.Tasks, run{id: "x"}, run{id: "x", begin: 99})}, check.Repeat},
		"a cancelled task that runs":        {[]events{task(history.Cancel, 50), runs(workload.Tasks, run{id: "x", begin: 50})}, check.Answer},
		"a wrong answer":                    {[]events{task(history.Wrong, 50)}, check.Answer},
		"a leak":                            {[]events{{{Op: history.Flaw}}}, check.Clean},
		"a prompt recovery":                 {[]events{recovery(3000)}, ""},
		"a slow recovery":                   {[]events{recovery(9000)}, check.Progress},
		"a slow machine":                    {[]events{recovery(9000), stall("a", 0, 4000)}, ""},
		"no recovery":                       {[]events{recovery(3000)[:5]}, check.Progress},
	} {
		t.Run(name, func(t *testing.T) { assertVerdict(t, c.history, c.want) })
	}
}

// assertVerdict expects one violation of a rule, or none.
func assertVerdict(t *testing.T, parts []events, want check.Rule) {
	t.Helper()
	violations := check.Terms{Jobs: workload.Recurring(), Resume: 8 * time.Second}.Judge(slices.Concat(parts...)).Violations
	if want == "" {
		assert.Empty(t, violations)
	} else if assert.Len(t, violations, 1) {
		assert.Equal(t, want, violations[0].Rule, violations[0].Detail)
	}
}
