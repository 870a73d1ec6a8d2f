// Package delivery says how the HTTP server stores its work in queues: their names,
// the ids and lanes of tasks, and the envelope around a client's data. The server
// writes these, and the dashboard reads them.
package delivery

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/webhook"
)

// Queue names the queue of callbacks and webhooks.
func Queue() queue.Ref { return queue.Ref{Space: queue.HTTP, Name: "deliveries"} }

// PollQueue names the queue of the jobs that clients poll for under a name.
func PollQueue(name string) queue.Ref { return queue.Ref{Space: queue.HTTP, Name: "poll/" + name} }

// SharedShard is where the servers keep what they share apart from their queues.
func SharedShard() backend.Shard { return backend.ShardOf("catalog") }

// SharedKey returns a key of [SharedShard].
func SharedKey(b *backend.Backend, name string) string { return b.Key(SharedShard(), "http1", name) }

// CallbackID returns the id of a callback. A category is not empty and has no slash.
func CallbackID(category, key string) string { return category + "/" + key }

// SplitCallbackID undoes [CallbackID]. A job's id has no slash, and a schedule's starts with one.
func SplitCallbackID(id string) (category, key string, isCallback bool) {
	category, key, found := strings.Cut(id, "/")
	return category, key, found && category != ""
}

// A Target is where a task goes, as an operator may see it. A polled job has neither field.
type Target struct {
	URL      string // with its password masked; empty if the category has no handler
	Category string // if the task goes to its category's handler
}

// TargetOf returns where a task of one of the server's queues would go now. It needs
// the first [MaxHead] bytes of the payload.
func TargetOf(ctx context.Context, s *store.Store, task queue.Task) (Target, error) {
	e, _, err := openHead(task.Payload)
	category, _, isCallback := SplitCallbackID(task.ID)
	if err != nil || e.URL != "" || !isCallback {
		return Target{URL: e.URL}, err
	}
	url, err := HandlerOf(ctx, s, category)
	return Target{URL: url, Category: category}, err
}

// HandlerOf returns a category's handler with its password masked, or "" if it has none.
func HandlerOf(ctx context.Context, s *store.Store, category string) (string, error) {
	url, err := backend.Ask(ctx, s.Backend(), func(ctx context.Context, c redis.Cmdable) backend.Command[string] {
		return c.HGet(ctx, SharedKey(s.Backend(), "handlers"), category)
	})
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return webhook.Redact(url), err
}
