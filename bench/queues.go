package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

const (
	peerAsynq  = "asynq"
	peerBullMQ = "BullMQ"
	queueName  = "bench"
)

// A load is the tasks of one measurement. bullmq.js reads it as JSON.
type load struct {
	Tasks, Concurrency    int
	IDBytes, PayloadBytes int
	Zones                 []string // of schedules

	runs     int           // short runs in each repeat, for a rate that wanders
	lanes    int           // that our tasks are spread over, each with a limit; 0 is none
	structs  bool          // the payload is an order, in place of bytes
	distance time.Duration // to Redis
	blocks   time.Duration // how long a handler takes
}

func usualLoad(n int) load { return load{Tasks: n, Concurrency: 64, IDBytes: 12, PayloadBytes: 64} }

func (l load) id(i int) string {
	id := "t" + strconv.Itoa(i)
	return id + strings.Repeat("-", max(l.IDBytes-len(id), 0))
}

func indexOf(id string) int {
	i, _ := strconv.Atoi(strings.TrimRight(id[1:], "-")) // every id comes from load.id
	return i
}

type order struct {
	Customer string
	Placed   time.Time
	Items    []orderItem
}

type orderItem struct {
	SKU   string
	Cents int
}

func sampleOrder() order {
	return order{"customer-81723@example.com", time.Unix(1.7e9, 0).UTC(), []orderItem{{"A-1001", 1299}, {"B-20", 450}, {"C-7", 99900}}}
}

// A goQueue is a task library, opened for one load.
type goQueue interface {
	put(ctx context.Context, i int, due time.Time) error
	putAll(ctx context.Context, due func(i int) time.Time) error

	// work calls handle with each task's id until ctx ends. With a Concurrency
	// of 0 it uses the library's defaults, and otherwise its fastest settings.
	work(ctx context.Context, handle func(id string)) error
}

func openQueue(library string, client *redis.Client, l load) (goQueue, error) {
	switch {
	case library == peerAsynq:
		return asynqQueue{l, client, asynq.NewClientFromRedisClient(client), make([]byte, l.PayloadBytes)}, nil
	case l.structs:
		return openOurs(client, l, sampleOrder())
	}
	return openOurs(client, l, make([]byte, l.PayloadBytes))
}

type ourQueue[T any] struct {
	load
	*tasks.Queue[T]
	payload T
}

func openOurs[T any](client *redis.Client, l load, payload T) (ourQueue[T], error) {
	store, err := timer.NewStore(client)
	if err != nil {
		return ourQueue[T]{}, err
	}
	q, err := tasks.New[T](store, queueName)
	if err == nil && l.lanes > 0 {
		err = q.SetLimits(context.Background(), tasks.Limit{}, roomyLimit)
	}
	return ourQueue[T]{l, q, payload}, err
}

func (q ourQueue[T]) spec(i int, due time.Time) tasks.Spec[T] {
	spec := tasks.Spec[T]{ID: q.id(i), Payload: q.payload, At: due}
	if q.lanes > 0 {
		spec.Lane = laneName(i % q.lanes)
	}
	return spec
}

func (q ourQueue[T]) put(ctx context.Context, i int, due time.Time) error {
	return q.Put(ctx, q.spec(i, due))
}

func (q ourQueue[T]) putAll(ctx context.Context, due func(int) time.Time) error {
	specs := make([]tasks.Spec[T], q.Tasks)
	for i := range specs {
		specs[i] = q.spec(i, due(i))
	}
	return q.Put(ctx, specs...)
}

func (q ourQueue[T]) work(ctx context.Context, handle func(string)) error {
	var opts []tasks.WorkOption
	if q.Concurrency > 0 {
		opts = append(opts, tasks.Concurrency(q.Concurrency))
	}
	return q.Work(ctx, func(_ context.Context, task tasks.Task[T]) error {
		handle(task.ID)
		return nil
	}, opts...)
}

type asynqQueue struct {
	load
	redis   *redis.Client
	client  *asynq.Client
	payload []byte
}

func (q asynqQueue) put(ctx context.Context, i int, due time.Time) (err error) {
	if q.structs {
		q.payload, err = json.Marshal(sampleOrder())
		if err != nil {
			return err
		}
	}
	_, err = q.client.EnqueueContext(ctx, asynq.NewTask("t", q.payload), asynq.TaskID(q.id(i)), asynq.ProcessAt(due))
	return err
}

// putAll uses many goroutines, since asynq has no bulk call.
func (q asynqQueue) putAll(ctx context.Context, due func(int) time.Time) error {
	_, err := throughput(ctx, 64, q.Tasks, func(i int) error { return q.put(ctx, i, due(i)) })
	return err
}

func (q asynqQueue) work(ctx context.Context, handle func(string)) error {
	configs := []asynq.Config{{LogLevel: asynq.FatalLevel}}
	if q.Concurrency > 0 {
		// A server claims one task at a time, so several small ones are fastest.
		servers := min(4, q.Concurrency)
		configs = slices.Repeat([]asynq.Config{{
			LogLevel: asynq.FatalLevel, Concurrency: q.Concurrency / servers,
			TaskCheckInterval: 10 * time.Millisecond, DelayedTaskCheckInterval: 10 * time.Millisecond,
		}}, servers)
	}
	for _, config := range configs {
		server := asynq.NewServerFromRedisClient(q.redis, config)
		err := server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
			if q.structs {
				if err := json.Unmarshal(task.Payload(), new(order)); err != nil {
					return err
				}
			}
			id, _ := asynq.GetTaskID(ctx)
			handle(id)
			return nil
		}))
		if err != nil {
			return err
		}
		defer server.Shutdown()
	}
	<-ctx.Done()
	return nil
}

//go:embed bullmq.js
var bullMQScript string

// libraries returns the task libraries that can be measured here.
var libraries = sync.OnceValue(func() []string {
	if err := exec.Command("node", "-e", `require("bullmq")`).Run(); err != nil {
		fmt.Fprintln(os.Stderr, "skipping BullMQ: it needs Node, and `npm install` in the bench folder")
		return []string{us, peerAsynq}
	}
	return []string{us, peerAsynq, peerBullMQ}
})

func (b *bench) startBullMQ(mode, addr string, l load) (*child, error) {
	text, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	return b.adopt(exec.CommandContext(b.ctx, "node", "-e", bullMQScript, mode, addr, string(text)))
}
