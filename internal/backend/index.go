package backend

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/run"
)

// An Index lists names, so that nobody scans the keyspace for them. It is a
// hash from "kind:name" to the time of entry. On Cluster it lies apart from
// the names' own keys, so it is written outside their scripts: enter a name
// before writing its keys, and expect entries that have none.
type Index struct {
	client redis.UniversalClient

	Shard Shard
	Key   string
}

// An Entry is one name in an Index.
type Entry struct {
	Kind    run.Kind
	Name    string
	Entered time.Time
}

// Field returns the entry's field in the hash.
func (e Entry) Field() string { return string(e.Kind) + ":" + e.Name }

// Index returns the index with the given title.
func (b *Backend) Index(title string) Index {
	return Index{b.Client, ShardOf(title), b.Key(ShardOf(title), "index", title)}
}

// Enter adds an entry, or renews it.
func (x Index) Enter(ctx context.Context, e Entry) error {
	return x.client.HSet(ctx, x.Key, e.Field(), e.Entered.UnixMicro()).Err()
}

// Entries returns every entry, ordered by name and then kind.
func (x Index) Entries(ctx context.Context) ([]Entry, error) {
	var entries []Entry
	for cursor := uint64(0); ; {
		page, next, err := x.client.HScan(ctx, x.Key, cursor, "", 2000).Result()
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(page, 2) {
			kind, name, _ := strings.Cut(pair[0], ":")
			entered, _ := strconv.ParseInt(pair[1], 10, 64)
			entries = append(entries, Entry{run.Kind(kind), name, time.UnixMicro(entered)})
		}
		if cursor = next; cursor == 0 {
			break
		}
	}
	slices.SortFunc(entries, compareEntries)
	// A scan may return a field twice.
	return slices.CompactFunc(entries, func(a, b Entry) bool { return compareEntries(a, b) == 0 }), nil
}

func compareEntries(a, b Entry) int {
	if c := strings.Compare(a.Name, b.Name); c != 0 {
		return c
	}
	return strings.Compare(string(a.Kind), string(b.Kind))
}

const removeEntry = `
if (tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) or 0) <= tonumber(ARGV[2]) then
  redis.call('HDEL', KEYS[1], ARGV[1])
end
return 0`

// Remove deletes an entry, unless it was renewed after e.Entered.
func (x Index) Remove(ctx context.Context, e Entry) error {
	return x.client.Eval(ctx, removeEntry, []string{x.Key}, e.Field(), e.Entered.UnixMicro()).Err()
}
