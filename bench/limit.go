package main

import (
	"context"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
)

// limitPeriod outlasts any race, so a name is allowed once and then refused.
const limitPeriod = time.Hour

func limitDistinct() scenario {
	return scenario{name: "limit/distinct", about: "rate limits with a new name for each call", run: func(b *bench) error {
		return b.races(
			race{work: "Allow, 64 goroutines", ours: allow(b, true), peer: redisRate(b, true), goroutines: 64, target: times(2)},
			race{work: "OnceEvery that runs, 64 goroutines", ours: onceEvery(b, true), peer: lockAround(b, nil), goroutines: 64, target: times(2)},
		)
	}}
}

func limitHot() scenario {
	return scenario{name: "limit/hot", about: "rate limits that refuse", run: func(b *bench) error {
		peer := redisRate(b, false)
		return b.races(
			race{work: "Allow, one name, 64 goroutines", ours: allow(b, false), peer: peer, goroutines: 64, names: 1, target: times(100)},
			race{work: "OnceEvery, one name, 64 goroutines", ours: onceEvery(b, false), peer: peer, goroutines: 64, names: 1, target: times(100)},
			race{work: "Allow, 2,000 names, 64 goroutines", ours: allow(b, false), peer: peer, goroutines: 64, names: 2_000},
		)
	}}
}

func limitLone() scenario {
	return scenario{name: "limit/lone", about: "rate limits with one caller, whom batching cannot help", run: func(b *bench) error {
		return b.races(
			race{work: "Allow, new names", ours: allow(b, true), peer: redisRate(b, true), goroutines: 1, target: times(0.9)},
			race{work: "Allow, new names, with a deadline", ours: allowByDeadline(b), peer: redisRateByDeadline(b), goroutines: 1, target: times(0.9)},
			race{work: "Allow, one name, refused", ours: allow(b, false), peer: redisRate(b, false), goroutines: 1, names: 1, target: times(0.9)},
			race{work: "OnceEvery that runs", ours: onceEvery(b, true), peer: lockAround(b, nil), goroutines: 1, target: times(0.9)},
		)
	}}
}

func limitVaried() scenario {
	return scenario{name: "limit/varied", about: "rate limits with long names, other crowds and a distant Redis", run: func(b *bench) error {
		var races []race
		for _, r := range []race{
			{work: "500 B names, 64 goroutines", goroutines: 64, nameLength: 500},
			{work: "8 goroutines", goroutines: 8},
			{work: "640 goroutines", goroutines: 640},
			{work: "Redis 1 ms away, 1 goroutine", goroutines: 1, distance: time.Millisecond},
			{work: "Redis 1 ms away, 8 goroutines", goroutines: 8, distance: time.Millisecond},
			{work: "Redis 1 ms away, 64 goroutines", goroutines: 64, distance: time.Millisecond},
		} {
			once := r
			r.work, r.ours, r.peer = "Allow, "+r.work, allow(b, true), redisRate(b, true)
			once.work, once.ours, once.peer = "OnceEvery, "+once.work, onceEvery(b, true), lockAround(b, nil)
			races = append(races, r, once)
		}
		return b.races(races...)
	}}
}

func allow(b *bench, want bool) racer {
	return onStore(func(store *timer.Store, name string) error { return askUs(b.ctx, store, name, want) })
}

// allowByDeadline gives each call a context of its own, as a request handler does.
func allowByDeadline(b *bench) racer {
	return onStore(func(store *timer.Store, name string) error {
		return byDeadline(b.ctx, func(ctx context.Context) error { return askUs(ctx, store, name, true) })
	})
}

func askUs(ctx context.Context, store *timer.Store, name string, want bool) error {
	ok, _, err := store.RateLimit(name).Allow(ctx, limitPeriod)
	return expect(want, ok, err)
}

func onceEvery(b *bench, want bool) racer {
	return onStore(func(store *timer.Store, name string) error {
		ran, err := store.RateLimit(name).OnceEvery(b.ctx, limitPeriod, noWork)
		return expect(want, ran, err)
	})
}

func noWork(context.Context) error { return nil }

func redisRate(b *bench, want bool) racer {
	return racer{"redis_rate", func(client redis.UniversalClient) (call, error) {
		limiter := redis_rate.NewLimiter(client)
		return func(name string) error { return askRedisRate(b.ctx, limiter, name, want) }, nil
	}}
}

func redisRateByDeadline(b *bench) racer {
	return racer{"redis_rate", func(client redis.UniversalClient) (call, error) {
		limiter := redis_rate.NewLimiter(client)
		return func(name string) error {
			return byDeadline(b.ctx, func(ctx context.Context) error { return askRedisRate(ctx, limiter, name, true) })
		}, nil
	}}
}

func askRedisRate(ctx context.Context, limiter *redis_rate.Limiter, name string, want bool) error {
	result, err := limiter.Allow(ctx, name, redis_rate.Limit{Rate: 1, Burst: 1, Period: limitPeriod})
	return expect(want, err == nil && result.Allowed == 1, err)
}

// lockAround takes a redsync lock with one try, does the work, if there is any,
// and unlocks.
func lockAround(b *bench, work func(client redis.UniversalClient, name string) error) racer {
	return racer{"redsync", func(client redis.UniversalClient) (call, error) {
		locks := redsync.New(goredis.NewPool(client))
		return func(name string) error {
			mutex := locks.NewMutex(name, redsync.WithTries(1), redsync.WithExpiry(limitPeriod))
			if err := mutex.LockContext(b.ctx); err != nil {
				return err
			}
			if work != nil {
				if err := work(client, name); err != nil {
					return err
				}
			}
			freed, err := mutex.UnlockContext(b.ctx)
			return expect(true, freed, err)
		}, nil
	}}
}
