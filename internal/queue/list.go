package queue

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// List streams the tasks in a state whose ids have the prefix, in no set order.
// It misses none that stays in that state meanwhile, unless a put gives it a lane
// or takes that away. A damaged task comes as its ID with an error, and the list
// goes on; an error with no ID ends it.
func (q *Queue) List(ctx context.Context, state State, prefix string) iter.Seq2[Task, error] {
	sets := []string{string(state)}
	if state == Waiting {
		sets = append(sets, "laned")
	}
	return func(yield func(Task, error) bool) {
		if err := q.checkState(state); err != nil {
			yield(Task{}, err)
			return
		}
		var seen recentNames
		for _, set := range sets {
			for ids, err := range q.pages(ctx, "scan", set, prefix) {
				if err != nil {
					yield(Task{}, err)
					return
				}
				if !q.stream(ctx, inState(state), slices.DeleteFunc(ids, seen.repeats), 0, yield) {
					return
				}
			}
		}
	}
}

// ListLane is [Queue.List] for the tasks of one lane. Waiting ones come soonest first.
func (q *Queue) ListLane(ctx context.Context, state State, lane string) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		if err := q.checkLane(lane); err != nil {
			yield(Task{}, err)
			return
		}
		if state != Waiting {
			for task, err := range q.List(ctx, state, "") {
				if (task.Lane == lane || task.ID == "") && !yield(task, err) {
					return
				}
			}
			return
		}
		for ids, err := range q.pages(ctx, "lane", escape(lane)) {
			if err != nil {
				yield(Task{}, err)
				return
			}
			if !q.stream(ctx, inState(state), ids, 0, yield) {
				return
			}
		}
	}
}

// Page streams up to limit (at most 1,000) tasks in a state, after skipping
// offset of them. Waiting tasks come soonest first, running ones by the end of
// their lease, and the others latest first. Unless clip is 0, payloads are cut
// to that many bytes. Errors are as for [Queue.List].
func (q *Queue) Page(ctx context.Context, state State, offset, limit, clip int) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		var ids []string
		err := q.checkState(state)
		if err == nil {
			ids, err = q.page(ctx, string(state), offset, limit)
		}
		if err != nil {
			yield(Task{}, err)
			return
		}
		q.stream(ctx, inState(state), ids, clip, yield)
	}
}

// page returns so many members of a set of survey.lua.
func (q *Queue) page(ctx context.Context, set string, offset, limit int) ([]string, error) {
	if offset < 0 || limit < 1 || limit > 1000 || offset+limit < 0 {
		return nil, q.Invalidf("", "a page of %d tasks from %d; the limit is 1000", limit, offset)
	}
	page, err := q.control(ctx, q.surveys, 0, "page", set, strconv.Itoa(offset), strconv.Itoa(limit))
	return page.list, err
}

func isRepeating(t Task) bool { return t.Schedule != nil && t.State != "" && t.State != Done }

// PageRepeating is [Queue.Page] for the tasks that Stats.Repeating counts: the failing
// ones by id, and then the others by id.
func (q *Queue) PageRepeating(ctx context.Context, offset, limit, clip int) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		members, err := q.page(ctx, "repeating", offset, limit)
		if err != nil {
			yield(Task{}, err)
			return
		}
		q.stream(ctx, isRepeating, idsOfRepeating(members), clip, yield)
	}
}

// A RepeatingFilter chooses among the repeating tasks. The zero value takes all.
type RepeatingFilter struct {
	Failing bool   // only those that Stats.Failing counts
	Prefix  string // of their ids
	After   string // an id that theirs come after
}

// ListRepeating streams repeating tasks in the order of their ids, at a cost that does
// not grow with the number of other tasks. Errors are as for [Queue.List].
func (q *Queue) ListRepeating(ctx context.Context, filter RepeatingFilter) iter.Seq2[Task, error] {
	const pageSize = 128
	return func(yield func(Task, error) bool) {
		for from := max(filter.Prefix, filter.After+"\x00"); ; {
			page, err := q.control(ctx, q.surveys, 0, "repeating", from, strconv.Itoa(pageSize), strconv.FormatBool(!filter.Failing))
			if err != nil {
				yield(Task{}, err)
				return
			}
			ids := idsOfRepeating(page.list)
			slices.Sort(ids)
			ids = slices.DeleteFunc(ids[:min(len(ids), pageSize)], func(id string) bool { return !strings.HasPrefix(id, filter.Prefix) })
			if !q.stream(ctx, isRepeating, ids, 0, yield) || len(ids) < pageSize {
				return
			}
			from = ids[pageSize-1] + "\x00"
		}
	}
}

// idsOfRepeating returns the ids in members of the repeating set.
func idsOfRepeating(members []string) []string {
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member[min(len(member), 1):]
	}
	return ids
}

func (q *Queue) checkState(state State) error {
	if state != Waiting && state != Running && state != Dead && state != Done {
		return q.Invalidf("", "the state %q is not waiting, running, dead or done", state)
	}
	return nil
}

// pages yields what a verb of survey.lua with a cursor returns. It ends after an error.
func (q *Queue) pages(ctx context.Context, verb string, args ...string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := "0"; ; {
			page, err := q.control(ctx, q.surveys, 0, append([]string{verb, cursor}, args...)...)
			if err == nil && len(page.list) == 0 {
				err = q.Wrap("", errReply)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			cursor = page.list[0]
			if !yield(page.list[1:], nil) || cursor == "0" {
				return
			}
		}
	}
}

func inState(state State) func(Task) bool {
	return func(t Task) bool { return t.State == state }
}

// stream yields the tasks with the ids that are wanted, and reports whether it
// got to the end.
func (q *Queue) stream(ctx context.Context, wanted func(Task) bool, ids []string, clip int, yield func(Task, error) bool) bool {
	for len(ids) > 0 {
		found, err := q.fetch(ctx, ids[:min(len(ids), 1000)], clip)
		if err != nil {
			yield(Task{}, err)
			return false
		}
		for _, f := range found {
			if (f.err != nil || wanted(f.Task)) && !yield(f.Task, f.err) {
				return false
			}
		}
		ids = ids[len(found):]
	}
	return true
}

// recentNames is the latest names that a scan gave, which it repeats when its set shrinks.
type recentNames struct{ recent, older map[string]bool }

// repeats notes a name, and reports whether it came before.
func (r *recentNames) repeats(name string) bool {
	const remembered = 4096
	if r.recent == nil || len(r.recent) > remembered {
		r.older = r.recent
		r.recent = make(map[string]bool)
	}
	repeated := r.recent[name] || r.older[name]
	r.recent[name] = true
	return repeated
}
