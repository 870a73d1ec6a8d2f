package queue

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/run"
)

// maxReason is how many bytes of an error are stored.
const maxReason = 2048

// An Ending says what becomes of a claimed task.
type Ending struct {
	ID     string
	Token  int64
	Result Result

	neverRepeats bool   // the task is known not to repeat
	nextSlot     string // of one that does, if it is known; 0 is none
}

// String spells the ending for finish.lua. Only the success of a task that does not
// repeat is the start of its record, which the shortcuts go by.
func (e Ending) String() string {
	var digits [20]byte
	token := string(strconv.AppendInt(digits[:0], e.Token, 10))
	if e.neverRepeats {
		return "r " + token + " " + string(e.Result)
	}
	return "r " + token + " @" + e.nextSlot + string(e.Result)
}

// A Result is an ending in the words of finish.lua.
type Result string

// The results that take no argument.
const (
	Succeeded    Result = ""
	Acknowledged Result = "ack"  // Succeeded, provided that the lease has not lapsed
	Stopped      Result = "stop" // Succeeded, and ends a repeating task unless that was edited meanwhile
	HandedBack   Result = "back" // to its place, at no cost in attempts

	// Begun ends nothing. It spends the attempt of a claim that is [Claim.Alone].
	Begun Result = "begin"
)

// Retried makes the task due again in d. If a repeating one's next slot comes first, it
// is [Died], and so is [Snoozed].
func Retried(d time.Duration, why error) Result { return result("retry", d, reason(why)) }

// Died makes the task dead. A repeating one gives up its slot, and dies only of its last.
func Died(why error) Result { return result("dead", 0, reason(why)) }

// Snoozed makes the task due again in d, at no cost in attempts.
func Snoozed(d time.Duration) Result { return result("snooze", d, "") }

// SnoozedLane is [HandedBack], and keeps the task's lane from starting anything for d.
func SnoozedLane(d time.Duration) Result { return result("snoozeLane", d, "") }

// SnoozedQueue is [SnoozedLane] for the whole queue.
func SnoozedQueue(d time.Duration) Result { return result("snoozeQueue", d, "") }

func result(verb string, d time.Duration, text string) Result {
	return Result(verb + " " + strconv.FormatInt(micros(max(d, 0)), 10) + " " + text)
}

// needsFormat2 reports whether format 1 cannot hold the result.
func (r Result) needsFormat2() bool {
	return strings.HasPrefix(string(r), "snoozeLane") || strings.HasPrefix(string(r), "snoozeQueue") || strings.HasPrefix(string(r), "move")
}

// reason returns the text to store for err.
func reason(err error) string {
	text := cmp.Or(fmt.Sprint(err), "an error without a text") // Sprint survives an Error method that panics
	if len(text) > maxReason {
		text = strings.ToValidUTF8(text[:maxReason], "") + "…"
	}
	return text
}

// End returns the same ending for each claim.
func End(result Result, claims ...Claim) []Ending {
	endings := make([]Ending, len(claims))
	for i, c := range claims {
		endings[i] = Ending{ID: c.ID, Token: c.Token, Result: result, neverRepeats: c.Schedule == nil, nextSlot: c.nextSlot}
	}
	return endings
}

// An Answer is what came of an ending.
type Answer byte

// The answers.
const (
	Recorded   Answer = 'k'
	Superseded Answer = 's' // the task was cancelled or replaced, so the result is moot
	NotHeld    Answer = '-'
	Unreadable Answer = '!'

	// These are for repeating tasks.
	SlotGivenUp     Answer = 'g' // recorded, and it goes on with its next slot
	LastSlotGivenUp Answer = 'd' // recorded, and it is dead
	slotStarted     Answer = 'b' // the holder keeps its lease
	needsNextSlot   Answer = '?' // nothing is done, since the ending names none
)

// Err returns the error that the answer stands for, if any.
func (a Answer) Err() error {
	switch a {
	case NotHeld:
		return run.ErrLeaseLost
	case Unreadable:
		return errRecord
	case needsNextSlot:
		return errScheduleChanged
	}
	return nil
}
