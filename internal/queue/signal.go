package queue

import (
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Listener hears what the queue's scripts publish. All of it is hints, and none of
// its methods may block.
type Listener interface {
	// Due says that a task may start sooner than was known. About so many listeners
	// hear it, or an unknown number if that is 0.
	Due(crowd int)

	// Taken says that another's look, with [Step.TellCrowd], has left nothing to
	// start for so long.
	Taken(wait time.Duration)

	// Cancelled says that the run with the token is, or for 0 that any may be.
	Cancelled(token int64)
}

// Listen tells l what is published, until stop is called.
func (q *Queue) Listen(l Listener) (stop func()) {
	database := q.database()
	q.listeners.Add(1)
	stopHub := q.store.Hub().Listen(q.channel, "", func(message string) {
		switch verb, rest, _ := strings.Cut(message, " "); verb {
		case "cancel":
			token, _ := strconv.ParseInt(rest, 10, 64)
			l.Cancelled(token)
		case "taken":
			from, rest, _ := strings.Cut(rest, " ")
			if wait, err := strconv.ParseInt(rest, 10, 64); err == nil && from == database {
				l.Taken(duration(wait))
			}
		case "": // messages may have been missed
			l.Cancelled(0)
			l.Due(0)
		default:
			stores, err := strconv.Atoi(rest)
			if err != nil || database == "" {
				l.Due(0)
			} else {
				l.Due(max(stores, 1) * int(q.listeners.Load()))
			}
		}
	})
	return func() {
		stopHub()
		q.listeners.Add(-1)
	}
}

// database names the client's database, or is empty if that is not known. All of a
// server's databases share its channels, and only news of one's own may spare a look.
func (q *Queue) database() string {
	if q.backend.Cluster != nil {
		return "0"
	}
	if client, ok := q.backend.Client.(interface{ Options() *redis.Options }); ok {
		return strconv.Itoa(client.Options().DB)
	}
	return ""
}
