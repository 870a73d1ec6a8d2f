package backend

// MaxName is the length, in bytes, of the longest name or id.
const MaxName = 512

// tags are the hash tags that names are spread over. Their Cluster slots are
// evenly spaced, so masters get equal shares, yet they are few enough that
// names can share a script call. They are part of the stored format.
var tags = [...]string{
	"n7c", "u9s", "g3n", "o6c", "t8s", "y7k", "c76", "f9c", "z4k", "c3v", "a6n", "r93",
	"d4v", "o5c", "e9c", "d06", "n4c", "d8c", "h1c", "c0v", "a5n", "y73", "c46", "i86",
	"m0e", "a2h", "m80", "l1e", "p48", "e5h", "a5p", "c0h", "f6h", "a10", "r68", "a9e",
	"f60", "l2e", "v95", "f2p", "m3e", "b7v", "k6e", "a20", "r58", "j7e", "a6p", "c3h",
	AllShards: "all",
}

// A Shard is one of the hash tags. Keys of one shard can meet in a script.
type Shard uint8

const (
	// Shards is how many there are.
	Shards = 48

	// AllShards stands for the keys of every shard, which can meet in a script on a
	// server without slots. No name has its tag, so a server with slots refuses the
	// first call that mixes it with one.
	AllShards Shard = Shards
)

// ShardOf returns the shard that holds every key of name.
func ShardOf(name string) Shard { return Shard(Hash(name) % uint64(Shards)) }

// Hash returns the same well-mixed number for a name in every process and
// version: FNV-1a, with its better high bits folded into the low ones.
func Hash(name string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(name) {
		h = (h ^ uint64(name[i])) * 1099511628211
	}
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	return h ^ h>>32
}

// Key returns "prefix:{tag}:part:name". The name comes last and after the tag,
// so no text in it can reach another key or slot, provided that part has no
// colon.
func (b *Backend) Key(shard Shard, part, name string) string {
	return b.stems[shard] + part + ":" + name
}

// Channel returns the name of a pub/sub channel.
func (b *Backend) Channel(topic string) string { return b.Prefix + ":wake:" + topic }

// CheckName refuses an empty or oversized name. The error calls it what.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return Invalidf("%s is empty", what)
	case len(name) > MaxName:
		return Invalidf("%s %.32q... has %d bytes; the limit is %d", what, name, len(name), MaxName)
	}
	return nil
}
