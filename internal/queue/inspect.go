package queue

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/batch"
)

// A HoldReason says what keeps a queue or a lane from starting tasks.
type HoldReason string

// The reasons. Of several the first counts, and the zero value is none.
const (
	HeldByDamage  HoldReason = "damaged"
	HeldByPause   HoldReason = "paused" // of a lane; [Stats] has that of the queue
	HeldBySnooze  HoldReason = "snoozed"
	HeldByRunning HoldReason = "running" // as many run as its limit allows
	HeldByStarts  HoldReason = "starts"  // as many have started
)

// A Hold is why a queue or a lane would not start a task that is due.
type Hold struct {
	Reason HoldReason
	Until  time.Time // for a snooze or starts
	Limit  Limit     // the one in force, whatever the reason
}

// An Inspection is what holds a queue's tasks back at one moment.
type Inspection struct {
	Queue    Hold
	PerLane  Limit           // of a lane that has none of its own
	ByLane   map[string]Hold // of the lanes that were asked for, and under "" of the tasks without one
	Lanes    int             // how many are stored
	SetAside string          // the id of the damaged task, while Stats says that there is one
}

// inspect runs a verb of inspect.lua, which returns at least so many strings.
func (q *Queue) inspect(ctx context.Context, least int, args ...string) ([]string, error) {
	c, err := q.control(ctx, batch.New(q.store.Sender(), q.controlProtocol(q.scripts.inspect)), 0, args...)
	if err == nil && len(c.list) < least {
		err = q.Wrap("", errReply)
	}
	return c.list, err
}

// Inspect returns the holds of the queue, and of up to 1,000 of its lanes.
func (q *Queue) Inspect(ctx context.Context, lanes ...string) (Inspection, error) {
	names, args := []string{""}, []string{"holds"}
	for _, lane := range lanes {
		if !slices.Contains(names, lane) {
			names = append(names, lane)
			args = append(args, escape(lane))
		}
	}
	list, err := q.inspect(ctx, 1, args...)
	if err != nil {
		return Inspection{}, err
	}
	found := Inspection{SetAside: list[0], ByLane: make(map[string]Hold)}
	if len(list) != 4+len(names) {
		return found, nil // format 1 has neither lanes nor limits
	}
	found.Lanes, found.PerLane, found.Queue = int(number(list[1])), readLimit(list[2]), readHold(list[3])
	for i, name := range names {
		found.ByLane[name] = readHold(list[4+i])
	}
	return found, nil
}

func readHold(text string) Hold {
	reason, rest, _ := strings.Cut(text, " ")
	until, limit, _ := strings.Cut(rest, " ")
	return Hold{HoldReason(reason), timeOrZero(number(until)), readLimit(limit)}
}

func readLimit(text string) Limit {
	if numbers, _ := parseNumbers(text); len(numbers) == 3 {
		return limitOf(numbers)
	}
	return Limit{}
}

// number reads what a script has spelled with int.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func timeOrZero(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// A Trouble is what is wrong with a run, as [Counts] counts it. The zero value is nothing.
type Trouble string

// The troubles.
const (
	RunIsStuck   Trouble = "stuck"
	RunHasLapsed Trouble = "lapsed"
)

// Troubles are the runs that are stuck, and up to 1,000 that have lapsed.
type Troubles struct{ ByID, ByLane map[string]Trouble }

// Troubles finds them. It does not ask Redis if the queue's counts show none.
func (q *Queue) Troubles(ctx context.Context, counts Counts) (Troubles, error) {
	if counts.Stuck+counts.Lapsed == 0 {
		return Troubles{}, nil
	}
	list, err := q.inspect(ctx, 0, "troubles")
	found := Troubles{make(map[string]Trouble), make(map[string]Trouble)}
	for i := 0; i+2 < len(list); i += 3 {
		found.ByID[list[i]] = Trouble(list[i+2])
		found.ByLane[unescape(list[i+1])] = Trouble(list[i+2])
	}
	return found, err
}

// BusiestLanes returns lanes by how many of their tasks wait or run, most first. If the
// queue has up to most lanes, those are all, and sureFrom is 0. Otherwise they are a
// sample of about that size, which has every lane with sureFrom waiting tasks or more.
func (q *Queue) BusiestLanes(ctx context.Context, most int) (names []string, sureFrom int, err error) {
	list, err := q.inspect(ctx, 1, "busiest", strconv.Itoa(most))
	if err != nil {
		return nil, 0, err
	}
	tasks := make(map[string]int64)
	for i := 1; i+1 < len(list); i += 2 {
		name := unescape(list[i])
		names = append(names, name)
		tasks[name] = number(list[i+1])
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(tasks[b], tasks[a]), cmp.Compare(a, b)) })
	return names, int(number(list[0])), nil
}

// PageLane is [Queue.Page] for the waiting tasks of one lane.
func (q *Queue) PageLane(ctx context.Context, lane string, offset, limit, clip int) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		ids, err := q.inspect(ctx, 0, "lanePage", escape(lane), strconv.Itoa(offset), strconv.Itoa(limit))
		if err != nil {
			yield(Task{}, err)
			return
		}
		q.stream(ctx, inState(Waiting), ids, clip, yield)
	}
}

// Ahead counts the waiting tasks of a task's lane that are due before it.
func (q *Queue) Ahead(ctx context.Context, t Task) (int, error) {
	list, err := q.inspect(ctx, 1, "ahead", escape(t.Lane), strconv.FormatInt(t.Due.UnixMicro(), 10))
	if err != nil {
		return 0, err
	}
	return int(number(list[0])), nil
}

// EndTimes returns when each of up to 1,000 tasks died or, for the state Done, until
// when it is kept. The time of one that is not in the state is zero.
func (q *Queue) EndTimes(ctx context.Context, state State, ids ...string) ([]time.Time, error) {
	times := make([]time.Time, len(ids))
	if len(ids) == 0 || state != Dead && state != Done {
		return times, nil
	}
	list, err := q.inspect(ctx, len(ids), append([]string{"times", string(state)}, ids...)...)
	if err != nil {
		return nil, err
	}
	for i := range times {
		times[i] = timeOrZero(number(list[i]))
	}
	return times, nil
}
