package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/calendar"
)

// No library does what Scheduled and SlidingWindow do, so their peer is the
// least that a program could do by hand: a position in a key, under a lock.
// That has no renewal, no fencing and no history.

func scheduledCalls() scenario {
	return scenario{name: "scheduled", about: "Scheduled, beside a position kept by hand under a redsync lock", run: func(b *bench) error {
		tomorrow := time.Now().UTC().Add(23 * time.Hour).Format("15:04")
		notDue := onStore(func(store *timer.Store, name string) error {
			ran, err := store.Scheduled(name).DailyAt(b.ctx, tomorrow, noWork)
			return expect(false, ran, err)
		})
		due := onStore(func(store *timer.Store, name string) error {
			ran, err := store.Scheduled(name).At(b.ctx, calendar.Grid{Origin: time.Unix(0, 0), Step: time.Microsecond}, noWork)
			return expect(true, ran, err)
		})
		look := racer{"GET", func(client redis.UniversalClient) (call, error) {
			return func(name string) error { return readPosition(b.ctx, client, name) }, nil
		}}
		byHand := lockAround(b, func(client redis.UniversalClient, name string) error {
			return errors.Join(readPosition(b.ctx, client, name), savePosition(b.ctx, client, name, time.Now()))
		})

		// A multiple of 64 gives each goroutine names of its own.
		const names = 64 * 16
		var races []race
		for _, r := range []race{
			{work: "1 goroutine", goroutines: 1, names: 64},
			{work: "64 goroutines", goroutines: 64, names: names},
			{work: "500 B names, 64 goroutines", goroutines: 64, names: names, nameLength: 500},
			{work: "Redis 1 ms away, 64 goroutines", goroutines: 64, names: names, distance: time.Millisecond},
		} {
			runs := r
			r.work, r.ours, r.peer = "not due, "+r.work, notDue, look
			runs.work, runs.ours, runs.peer = "runs, "+runs.work, due, byHand
			races = append(races, r, runs)
		}
		return b.races(races...)
	}}
}

func readPosition(ctx context.Context, client redis.UniversalClient, name string) error {
	if err := client.Get(ctx, name+":position").Err(); !errors.Is(err, redis.Nil) {
		return err
	}
	return nil
}

func savePosition(ctx context.Context, client redis.UniversalClient, name string, at time.Time) error {
	return client.Set(ctx, name+":position", at.UnixMilli(), 0).Err()
}

// A backfill is one call that works through many windows of a minute.
type backfill struct {
	about      string
	windows    int
	nameLength int
	distance   time.Duration
}

func windowBackfill() scenario {
	return scenario{name: "window", about: "a SlidingWindow backfill, beside one SET for each window", run: func(b *bench) error {
		for _, f := range []backfill{
			{windows: size(b, 1_000, 100)},
			{windows: size(b, 10_000, 1_000)},
			{about: ", 500 B name", windows: size(b, 10_000, 1_000), nameLength: 500},
			{about: ", Redis 1 ms away", windows: size(b, 500, 100), distance: time.Millisecond},
		} {
			got, err := b.alternate(f.side(b, us, f.advance), f.side(b, "SET", f.byHand))
			if err != nil {
				return err
			}
			b.report(row{
				work: fmt.Sprintf("backfill of %d windows%s", f.windows, f.about), unit: perSecond,
				ours: got[us]["rate"], peer: "SET", theirs: got["SET"]["rate"],
			})
		}
		return nil
	}}
}

func (f backfill) side(b *bench, who string, fill func(ctx context.Context, client *redis.Client, name string, from time.Time) error) side {
	return side{who, func() (figures, error) {
		client, err := b.emptyAt(f.distance)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		from := began.Truncate(time.Minute).Add(-time.Duration(f.windows) * time.Minute)
		err = fill(b.ctx, client, nameOf(0, f.nameLength), from)
		return figures{"rate": float64(f.windows) / time.Since(began).Seconds()}, err
	}}
}

func (f backfill) advance(ctx context.Context, client *redis.Client, name string, from time.Time) error {
	store, err := timer.NewStore(client)
	if err != nil {
		return err
	}
	n, err := store.SlidingWindow(name).From(from).MaxWindows(f.windows).
		Advance(ctx, time.Minute, func(context.Context, time.Time, time.Time) error { return nil })
	if err == nil && n != f.windows {
		return fmt.Errorf("%d of %d windows were recorded", n, f.windows)
	}
	return err
}

func (f backfill) byHand(ctx context.Context, client *redis.Client, name string, from time.Time) error {
	for range f.windows {
		from = from.Add(time.Minute)
		if err := savePosition(ctx, client, name, from); err != nil {
			return err
		}
	}
	return nil
}
