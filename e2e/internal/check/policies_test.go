package check_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/timer/timer/e2e/internal/check"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// inLanes is one task for each letter, in the lane of that name. They start so many ms apart.
func inLanes(lanes string, apart, work int) events {
	var list []run
	for i, lane := range lanes {
		list = append(list, run{process: "a", id: fmt.Sprint(i), lane: string(lane), begin: 10 + i*apart, end: 10 + i*apart + work})
	}
	return runs(workload.Lanes, list...)
}

func spending(ms, cost int) events {
	return events{{Op: history.Allow, Name: workload.Quota.Name, Since: at(ms), At: at(ms + 1), Count: cost}}
}

// leaders is seven terms, with so many ms between them.
func leaders(pause int) events {
	var list []run
	for i := range 7 {
		list = append(list, run{begin: i * (pause + 10)})
	}
	return runs(workload.Leader, list...)
}

func step(process string, ms, by int) events {
	return events{{Op: history.Stepped, Process: process, Since: at(ms), At: at(ms), Step: time.Duration(by) * time.Millisecond}}
}

// crontab is a run for each of ten slots, but for one.
func crontab(job workload.Job, missing int) events {
	var list []run
	for i := range 10 {
		if i != missing {
			list = append(list, run{process: "cron1", id: fmt.Sprint(i), slot: i * 2000, begin: i * 2000})
		}
	}
	return runs(job, list...)
}

func TestVerdictsOnPolicies(t *testing.T) {
	var (
		lostLease = runs(workload.LongTask, run{process: "b", failure: workload.LeaseLost})
		limited   = events{{Op: history.Limited, Since: at(-5), At: at(-4)}}
		crowded   = slices.Concat(limited, inLanes("xxx", 1, 300))
		unlaned   = slices.Concat(events{{Op: history.Accept, Name: workload.Lanes.Name, ID: "u"}}, runs(workload.Lanes, run{id: "u", begin: 900}))
		snoozed   = run{id: "s", lane: "x", failure: workload.Snoozed}
		putBack   = events{{Op: history.Putback, Name: workload.Lanes.Name, ID: "s", Token: at(0).UnixMicro(), At: at(50)}}
		outlived  = runs(workload.CronRerun, run{process: "cron1", id: "l", end: 2900, fails: true}, run{process: "cron2", id: "l", begin: 2000, attempt: 2})
		rerun     = []run{{process: "cron1", id: "l", killed: true}, {process: "cron2", id: "l", begin: 2000, attempt: 2}}
	)
	for name, c := range map[string]struct {
		history []events
		want    check.Rule
	}{
		"a lease lost for no reason":      {[]events{lostLease, fault(history.Interrupts, "a", 0, 99)}, check.Kept},
		"a lease lost in an outage":       {[]events{lostLease, fault(history.Interrupts, "b", 0, 99)}, ""},
		"lost as its clock leapt":         {[]events{lostLease, step("b", 5, 1500)}, ""},
		"lost as another's leapt":         {[]events{lostLease, step("a", 5, 1500)}, check.Kept},
		"lost after an earlier leap":      {[]events{lostLease, step("b", -5, 1500)}, check.Kept},
		"lost in a step back":             {[]events{lostLease, step("b", 5, -9000)}, check.Kept},
		"lost in a short step":            {[]events{lostLease, step("b", 5, 250)}, check.Kept},
		"a short step in a stall":         {[]events{lostLease, step("b", 5, 250), stall("b", -800, 6)}, ""},
		"lanes within their limits":       {[]events{inLanes("xxyxxyy", 20, 10)}, ""},
		"too many running in a lane":      {[]events{crowded}, check.Limit},
		"too many running, limits lost":   {[]events{crowded, fault(history.Forgets, "", -9, -5)}, ""},
		"too many running, one frozen":    {[]events{crowded, stall("a", 0, 300)}, ""},
		"too many running in the queue":   {[]events{inLanes("xxyy", 1, 300)}, check.Limit},
		"too many starts in a lane":       {[]events{inLanes("xxxxx", 100, 10)}, check.Limit},
		"too many starts in the queue":    {[]events{inLanes("xyzxyzxy", 60, 10)}, check.Limit},
		"a turn for each lane":            {[]events{unlaned, inLanes("xyz", 100, 10)}, ""},
		"two turns for one lane":          {[]events{unlaned, inLanes("xyx", 100, 10)}, check.Turns},
		"a snooze":                        {[]events{runs(workload.Lanes, snoozed, run{id: "s", lane: "x", begin: 1010})}, ""},
		"a snooze cut short":              {[]events{runs(workload.Lanes, snoozed, run{id: "s", lane: "x", begin: 900})}, check.Snooze},
		"a start before a snooze is in":   {[]events{runs(workload.Lanes, snoozed, run{id: "t", lane: "x", begin: 40}), putBack}, ""},
		"a start in a snoozed lane":       {[]events{runs(workload.Lanes, snoozed, run{id: "t", lane: "x", begin: 60}), putBack}, check.Snooze},
		"a start in another lane":         {[]events{runs(workload.Lanes, snoozed, run{id: "t", lane: "y", begin: 60}), putBack}, ""},
		"a snooze that costs an attempt":  {[]events{runs(workload.Lanes, snoozed, run{id: "s", lane: "x", begin: 1010, attempt: 2})}, check.Attempts},
		"a quota, and again":              {[]events{spending(0, 10), spending(1000, 10)}, ""},
		"a quota exceeded":                {[]events{spending(0, 10), spending(990, 1)}, check.Limit},
		"exceeded across a leap":          {[]events{spending(0, 10), spending(990, 1), fault(history.Hastens, "", 500, 500)}, ""},
		"two leaders":                     {[]events{runs(workload.Leader, run{end: 900}, run{begin: 500})}, check.Overlap},
		"leaders that follow at once":     {[]events{leaders(50)}, ""},
		"leaders that follow late":        {[]events{leaders(400)}, check.Progress},
		"no leader":                       {[]events{runs(workload.Leader, run{}, run{begin: 1900})}, check.Progress},
		"a resignation that nobody heard": {[]events{runs(workload.Leader, run{begin: 5000}, run{begin: 6900}), fault(history.Deposes, "", 0, 1)}, ""},
		"no leader for over a lease":      {[]events{runs(workload.Leader, run{begin: 5000}, run{begin: 7900}), fault(history.Deposes, "", 0, 1)}, check.Progress},
		"no leader long after a fault":    {[]events{runs(workload.Leader, run{begin: 8000}, run{begin: 9900}), fault(history.Deposes, "", 0, 1)}, check.Progress},
		"a task's slots in order":         {[]events{runs(workload.EverySlotTask, run{}, run{slot: 500, begin: 500})}, ""},
		"a task's slot skipped":           {[]events{runs(workload.EverySlotTask, run{}, run{slot: 1000, begin: 1000})}, check.Lost},
		"a wrong Previous":                {[]events{runs(workload.LongTask, run{}, run{start: -1, slot: 1000, begin: 1000})}, check.Answer},
		"a crontab's slots":               {[]events{crontab(workload.Cron, -1)}, ""},
		"a line's slot skipped":           {[]events{crontab(workload.Cron, 3), fault(history.Kills, "a", 6000, 6001)}, check.Lost},
		"skipped as its host died":        {[]events{crontab(workload.Cron, 3), fault(history.Kills, "cron2", 6000, 6001)}, ""},
		"skipped in spite of --rerun":     {[]events{crontab(workload.CronRerun, 3), fault(history.Kills, "cron2", 6000, 6001)}, check.Lost},
		"a rerun":                         {[]events{runs(workload.CronRerun, rerun...)}, ""},
		"a rerun without --rerun":         {[]events{runs(workload.Cron, rerun...), fault(history.Kills, "cron1", 5, 9)}, check.Repeat},
		"a command of a frozen host":      {[]events{outlived, stall("cron1", 0, 3000)}, check.Outlive},
		"a command on a stalled machine":  {[]events{outlived, stall("", 0, 3000)}, ""},
	} {
		t.Run(name, func(t *testing.T) { assertVerdict(t, c.history, c.want) })
	}
}
