// Package history is the record of one run of the fault harness: a file of JSON lines to which
// every process appends what it does and sees.
package history

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// Op is what an Event says.
type Op string

// The operations, with the fields that they use beside At, Process and Name.
const (
	Begin   Op = "begin"   // a callback starts: ID, Lane, Slot, Start, Token, Attempt
	Alive   Op = "alive"   // a command is still at work: ID, Token
	End     Op = "end"     // it returns: ID, Token, Error
	Confirm Op = "confirm" // a helper says that it recorded the run: Token
	Putback Op = "putback" // the task of a run that snoozed its lane was seen to have left that run: ID, Token
	Accept  Op = "accept"  // a task was stored by a call made at Since: ID, Lane, Slot
	Cancel  Op = "cancel"  // a waiting task was cancelled by a call made at Since: ID
	Deliver Op = "deliver" // timerd handed a task over: ID
	Allow   Op = "allow"   // a limit said yes to a call made at Since: Count, for a quota
	Limited Op = "limited" // a queue's limits were stored by a call made at Since
	Wrong   Op = "wrong"   // an answer that only a write lost after Since explains: Error
	Flaw    Op = "flaw"    // a leak or a crash, which nothing excuses: Error
	Report  Op = "report"  // the library reported or returned Error
	Started Op = "started" // the process records its stalls, takes orders and heeds SIGTERM
	Idle    Op = "idle"    // the process has stopped its work and looked for leaks
	Stopped Op = "stopped" // the process has exited, having been told to at Since
	Fault   Op = "fault"   // the harness kept up a fault from Since: Effect, Start, Count
	Dropped Op = "dropped" // the process's network has lost Count more replies
	Stall   Op = "stall"   // the process did not get to run from Since
	Stepped Op = "stepped" // the process's clock was moved by Step, after Since
	Healed  Op = "healed"  // every fault has ended
	Obeyed  Op = "obeyed"  // the process has carried out the order Name
	Called  Op = "called"  // the call ID on the queue Name gave Error

	StopsWaiting Op = "stops-waiting" // the store of instance ID said that it no longer waits for a replica
	Waits        Op = "waits"         // it said that it does, or its process was started
)

// Effect is the worst that a fault may do.
type Effect string

// The effects.
const (
	Harmless   Effect = "harmless"   // it excuses nothing
	Interrupts Effect = "interrupts" // it can cost a process its leases
	Kills      Effect = "kills"      // it also ends the process's runs
	Deposes    Effect = "deposes"    // it interrupts, and Redis may lose the writes from Start on that do not wait for a replica
	Hastens    Effect = "hastens"    // Redis's clock leaps ahead, which cuts short the leases, delays and limits that span it
	Forgets    Effect = "forgets"    // it interrupts, and Redis may lose any write from Start on
)

// An Event is one line of a history.
type Event struct {
	At      time.Time
	Op      Op
	Process string        `json:",omitzero"` // empty for a fault or stall that concerns all
	Name    string        `json:",omitzero"` // of the job, or of the fault
	ID      string        `json:",omitzero"` // of the task, or the line of a crontab
	Lane    string        `json:",omitzero"`
	Slot    time.Time     `json:",omitzero"` // when the run is due
	Start   time.Time     `json:",omitzero"` // of the window, which ends at Slot; for a repeating task, Run.Previous
	Since   time.Time     `json:",omitzero"`
	Step    time.Duration `json:",omitzero"`
	Token   int64         `json:",omitzero"`
	Attempt int           `json:",omitzero"`
	Count   int           `json:",omitzero"`
	Effect  Effect        `json:",omitzero"`
	Error   string        `json:",omitzero"`
}

// Now reads the kernel's clock, which Redis's is never ahead of, even in a process whose time.Now is skewed.
func Now() time.Time {
	var tv syscall.Timeval
	_ = syscall.Gettimeofday(&tv) // fails only on a bad pointer
	return time.Unix(0, tv.Nano()).UTC()
}

// A Log is one process's handle on a history.
type Log struct {
	file    *os.File
	process string

	mu     sync.Mutex
	read   int64
	events []Event
}

// Open opens or creates a history. Events that name no process get the given one.
func Open(path, process string) (*Log, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	return &Log{file: file, process: process}, err
}

// Add stamps an event and appends it in one write, so that it survives kill -9. It panics if it
// cannot, since a history with holes proves nothing.
func (l *Log) Add(e Event) {
	e.At = Now()
	if e.Process == "" {
		e.Process = l.process
	}
	if err := json.NewEncoder(l.file).Encode(e); err != nil {
		panic(err)
	}
}

// Events returns what all processes have added so far.
func (l *Log) Events() ([]Event, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh, err := io.ReadAll(io.NewSectionReader(l.file, l.read, 1<<62))
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(fresh[:bytes.LastIndexByte(fresh, '\n')+1]) {
		// A write that crosses a page can be cut short by kill -9, and the next one continues its line.
		whole := line[max(bytes.LastIndex(line, []byte(`{"At":`)), 0):]
		var e Event
		if err := json.Unmarshal(whole, &e); err != nil {
			return nil, err
		}
		l.events = append(l.events, e)
		l.read += int64(len(line))
	}
	return l.events, nil
}

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }

// WatchStalls calls probe again and again until stop is closed, and adds a Stall whenever a round
// that counts takes long. That lets the checker tell a busy machine from a fault in the library.
func (l *Log) WatchStalls(stop <-chan struct{}, name string, pause time.Duration, probe func() (counts bool)) {
	const noticeable = 80 * time.Millisecond
	for last := Now(); ; {
		select {
		case <-stop:
			return
		case <-time.After(pause):
		}
		counts := probe()
		now := Now()
		if counts && now.Sub(last) > pause+noticeable {
			l.Add(Event{Op: Stall, Name: name, Since: last})
		}
		last = now
	}
}

// WatchOwnStalls adds a Stall whenever this process does not get to run. It never returns.
func (l *Log) WatchOwnStalls() {
	l.WatchStalls(nil, "", 25*time.Millisecond, func() bool { return true })
}
