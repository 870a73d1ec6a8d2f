package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
)

// A call does a job once for a name, and fails if the answer is not the expected one.
type call func(name string) error

var errOtherAnswer = errors.New("a call was allowed where it should be refused, or the reverse")

// expect turns the result of a call into an error, unless its answer is want.
func expect(want, got bool, err error) error {
	if err == nil && got != want {
		return errOtherAnswer
	}
	return err
}

// A racer is one contestant's way to make a call on a client.
type racer struct {
	name    string
	prepare func(client redis.UniversalClient) (call, error)
}

// onStore is our racer, on a store with the default settings.
func onStore(do func(store *timer.Store, name string) error) racer {
	return racer{us, func(client redis.UniversalClient) (call, error) {
		store, err := timer.NewStore(client)
		return func(name string) error { return do(store, name) }, err
	}}
}

// A race compares how many calls we and a peer make in a second.
type race struct {
	work       string
	ours, peer racer
	target     target

	goroutines int
	names      int           // how many names the calls go round; 0 is a new one for each call
	nameLength int           // at least
	distance   time.Duration // added to each round trip
}

// nameOf returns the ith name, padded to length.
func nameOf(i, length int) string {
	return strings.Repeat("x", max(length-12, 0)) + "user:" + strconv.Itoa(1_000_000+i)
}

// slice is how long one side runs before the other has its turn. It is short
// for a lone caller, whose speed doubles and halves as the system moves it and
// Redis between cores, so that both sides meet the same mix.
func (r race) slice() time.Duration {
	if r.goroutines == 1 && r.distance == 0 {
		return 20 * time.Millisecond
	}
	return 200 * time.Millisecond
}

// slices is how many of them make one repeat.
func (r race) slices(b *bench) int {
	return int(size(b, time.Second, 200*time.Millisecond) / r.slice())
}

// races runs each race on the scenario's server and reports it.
func (b *bench) races(races ...race) error {
	for _, r := range races {
		run := func(who racer) side {
			return side{who.name, func() (figures, error) { return b.runRacer(r, who) }}
		}
		got, err := b.interleave(r.slices(b), run(r.ours), run(r.peer))
		if err != nil {
			return fmt.Errorf("%s: %w", r.work, err)
		}
		b.report(row{
			work: r.work, unit: perSecond, ours: got[us]["rate"],
			peer: r.peer.name, theirs: got[r.peer.name]["rate"], target: r.target,
		})
	}
	return nil
}

func (b *bench) runRacer(r race, who racer) (figures, error) {
	client, err := b.emptyAt(r.distance)
	if err != nil {
		return nil, err
	}
	do, err := who.prepare(client)
	if err != nil {
		return nil, err
	}
	rate, err := r.time(b, do)
	return figures{"rate": rate}, err
}

// time returns the calls per second, once connections and scripts are warm.
func (r race) time(b *bench, do call) (float64, error) {
	warm := cmp.Or(r.names, 8*r.goroutines)
	names := make([]string, r.names)
	for i := range names {
		names[i] = nameOf(i, r.nameLength)
	}
	_, err := throughput(b.ctx, r.goroutines, warm, func(i int) error {
		// The first call for a name that will recur may have the other answer.
		if err := do(nameOf(i, r.nameLength)); r.names == 0 || !errors.Is(err, errOtherAnswer) {
			return err
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return throughputFor(b.ctx, r.goroutines, r.slice(), func(i int) error {
		if r.names > 0 {
			return do(names[i%r.names])
		}
		return do(nameOf(warm+i, r.nameLength))
	})
}
