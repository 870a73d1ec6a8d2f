package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
)

type demoCommand struct {
	serverFlags
}

const demoGreeting = `timerd is at BASE, on an embedded, throwaway store: everything is lost when it stops.
For real work, run: timerd serve --redis URL

See sample jobs and queues at work, in a browser: BASE/ui/

Enqueue a job for three seconds from now, and wait for it:

  CURL BASE/api/enqueue -d '{"delay":"3s","data":{"hello":"world"}}'
  CURL BASE/api/dequeue -H 'X-Delay-Lease: 30'

It comes back in 30 seconds unless you acknowledge it, with its receipt:

  CURL BASE/api/ack -d '{"receipts":["RECEIPT"]}'

Schedule a callback, list it and remove it:

  CURL BASE/task/reminders -d '{"key":1,"delay":"1h","params":{"user":"ada"}}'
  CURL BASE/tasks
  CURL BASE/task/reminders -X DELETE -d '{"key":1}'

`

func (cmd *demoCommand) Run(ctx context.Context, c *console) error {
	embedded := memredis.New()
	defer embedded.Close()
	return cmd.serve(ctx, serveMode{
		log: cmd.logger(c),
		open: func(opts ...timer.StoreOption) (*timer.Store, redis.UniversalClient, error) {
			if err := makeSamplePast(context.WithoutCancel(ctx), embedded); err != nil {
				return nil, nil, err
			}
			client := redis.NewClient(embedded.Options())
			store, err := timer.NewStore(client, opts...)
			return store, client, err
		},
		ready: func(ctx context.Context, store *timer.Store, addr string) error {
			curl := "curl"
			if cmd.Token != "" {
				curl += ` -H "Authorization: Bearer $TIMERD_TOKEN"`
			}
			base := "http://" + strings.Replace(addr, "[::]", defaultHost, 1)
			if _, err := fmt.Fprint(c.out, strings.NewReplacer("BASE", base, "CURL", curl).Replace(demoGreeting)); err != nil {
				return err
			}
			return runSamples(ctx, store)
		},
	})
}
