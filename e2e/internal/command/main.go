// Command is what the fault harness's crontab runs. Its arguments are the job and the line,
// which is named for how far its zone is behind UTC. It writes to the history until its time is up
// or it gets a signal.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

func main() {
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(job, line string) error {
	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	events, err := history.Open(os.Getenv("HISTORY"), os.Getenv("PROCESS"))
	if err != nil {
		return err
	}
	slot, badSlot := time.Parse(time.RFC3339, os.Getenv("TIMER_SLOT"))
	token, badToken := strconv.ParseInt(os.Getenv("TIMER_TOKEN"), 10, 64)
	attempt, badAttempt := strconv.Atoi(os.Getenv("TIMER_ATTEMPT"))
	behind, badLine := time.ParseDuration(line) // RFC 3339 has no place for the seconds of a zone
	if err := errors.Join(badSlot, badToken, badAttempt, badLine); err != nil {
		return err
	}
	events.Add(history.Event{Op: history.Begin, Name: job, ID: line, Slot: slot.Add(behind).UTC(), Token: token, Attempt: attempt})

	// It may get SIGKILL at any time, so its last sign of life stands for its end.
	e := history.Event{Op: history.Alive, Name: job, ID: line, Token: token}
	done, signs := time.After(workload.Cron.Work), time.Tick(workload.Lease/8)
	for e.Op == history.Alive {
		select {
		case <-signs:
		case <-done:
			e.Op = history.End
		case <-terminated.Done():
			err = errors.New("terminated")
			e.Op, e.Error = history.End, err.Error()
		}
		events.Add(e)
	}
	return err
}
