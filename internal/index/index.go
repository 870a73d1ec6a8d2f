// Package index lists the names that are in use, so that nobody scans the keyspace
// for them.
//
// An index is a hash from "kind:name" to the time of entry. On Cluster it lies apart
// from the names' own keys, so it is written outside their scripts: enter a name
// before writing its keys, and expect entries that have none.
package index

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
)

var (
	//go:embed change.lua
	changeLua string
	//go:embed scan.lua
	scanLua string
)

// An Index is one list of names. Its changes are batched, since thousands of names
// may begin at once.
type Index struct {
	backend    *backend.Backend
	shard      backend.Shard
	key        string
	changes    *batch.Batcher[*change]
	scans      *batch.Batcher[*scan]
	recent     recentNames
	opened     time.Time
	sweptAfter atomic.Int64 // how long after opened the last sweep began
}

// An Entry is one name in an Index.
type Entry struct {
	Kind    run.Kind
	Name    string
	Entered time.Time
}

func (e Entry) field() string { return string(e.Kind) + ":" + e.Name }

// Jobs returns the index of timers, schedules, windows and leaders. Names enter it as
// part of a claim, which does not wait for replicas.
func Jobs(sender *script.Sender) *Index { return open(sender, "jobs", script.Once(changeLua)) }

// Queues returns the index of queues.
func Queues(sender *script.Sender) *Index { return open(sender, "queues", script.Confirmed(changeLua)) }

func open(sender *script.Sender, title string, changes script.Script) *Index {
	x := &Index{backend: sender.Backend(), shard: backend.ShardOf(title), opened: time.Now()}
	x.key = x.backend.Key(x.shard, "index", title)
	x.changes = batch.New(sender, batch.Protocol[*change]{Script: changes, Encode: x.encodeChanges, Decode: decodeChanges})
	x.scans = batch.New(sender, batch.Protocol[*scan]{
		Script: script.Repeatable(scanLua),
		Encode: func(r *script.Request, only []*scan) {
			r.Key(x.key)
			r.Text(only[0].cursor)
		},
		Decode: func(r script.Reply, only []*scan) error {
			only[0].next = r.Text
			only[0].pairs = r.Extra
			return nil
		},
		Size: batch.Unshared[*scan],
	})
	return x
}

// Enter adds an entry, or renews it.
func (x *Index) Enter(ctx context.Context, e Entry) error {
	c := &change{verb: "enter", entry: e}
	if err := x.changes.Do(ctx, x.shard, c); err != nil {
		return err
	}
	if c.full {
		return backend.ErrFull
	}
	x.recent.add(e)
	return nil
}

// Remove deletes entries, but for those that were renewed after their Entered.
func (x *Index) Remove(ctx context.Context, entries ...Entry) error {
	return x.changeAll(ctx, "remove", entries)
}

func (x *Index) changeAll(ctx context.Context, verb string, entries []Entry) error {
	changes := make([]*change, len(entries))
	for i, e := range entries {
		changes[i] = &change{verb: verb, entry: e}
	}
	return x.changes.DoAll(ctx, changes, func(*change) backend.Shard { return x.shard })
}

// Entries returns every entry, ordered by name and then kind.
func (x *Index) Entries(ctx context.Context) ([]Entry, error) {
	var entries []Entry
	for cursor := "0"; ; {
		page := &scan{cursor: cursor}
		if err := x.scans.Do(ctx, x.shard, page); err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(page.pairs, 2) {
			kind, name, _ := strings.Cut(pair[0], ":")
			entered, _ := strconv.ParseInt(pair[1], 10, 64)
			entries = append(entries, Entry{run.Kind(kind), name, time.UnixMicro(entered)})
		}
		cursor = page.next
		if cursor == "0" {
			break
		}
	}
	slices.SortFunc(entries, compareEntries)
	// A scan may return a field twice.
	return slices.CompactFunc(entries, func(a, b Entry) bool { return compareEntries(a, b) == 0 }), nil
}

func compareEntries(a, b Entry) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// A scan is a call of scan.lua.
type scan struct {
	cursor, next string
	pairs        []string
}

// A change is a call of change.lua.
type change struct {
	verb  string
	entry Entry
	full  bool
}

func (x *Index) encodeChanges(r *script.Request, changes []*change) {
	r.Key(x.key)
	for _, c := range changes {
		r.Text(c.verb)
		r.Text(c.entry.field())
		r.Int(c.entry.Entered.UnixMicro())
	}
}

func decodeChanges(r script.Reply, changes []*change) error {
	if len(r.Text) != len(changes) {
		return fmt.Errorf("the script answered %d of %d changes of the index", len(r.Text), len(changes))
	}
	for i, c := range changes {
		c.full = r.Text[i] == '!'
	}
	return nil
}
