package main

import (
	"time"

	"github.com/timer/timer"
)

func quotaSpeed() scenario {
	return scenario{name: "quota/speed", about: "quotas with new names, and with one that refuses", run: func(b *bench) error {
		return b.races(
			race{work: "Quota.Allow, new names, 64 goroutines", ours: spendQuota(b, true), peer: redisRate(b, true), goroutines: 64, target: times(2)},
			race{work: "Quota.Allow, one name, 64 goroutines", ours: spendQuota(b, false), peer: redisRate(b, false), goroutines: 64, names: 1, target: times(100)},
			race{work: "Quota.Allow, new names, 1 goroutine", ours: spendQuota(b, true), peer: redisRate(b, true), goroutines: 1},
		)
	}}
}

func spendQuota(b *bench, want bool) racer {
	return onStore(func(store *timer.Store, name string) error {
		d, err := store.Quota(name, 1, limitPeriod).Allow(b.ctx, 1)
		return expect(want, d.OK, err)
	})
}

func quotaMillion() scenario {
	return scenario{name: "quota/million", about: "what a million quota names leave in the process and in Redis", run: func(b *bench) error {
		const per = 10 * time.Second
		store, err := timer.NewStore(b.client())
		if err != nil {
			return err
		}
		before := liveBytes()
		// Each name is spent, and then refused, which the process remembers.
		_, err = throughput(b.ctx, 256, size(b, 1_000_000, 20_000), func(i int) error {
			quota := store.Quota(nameOf(i, 0), 1, per)
			for _, want := range []bool{true, false} {
				d, err := quota.Allow(b.ctx, 1)
				if err := expect(want, d.OK, err); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		grown := liveBytes() - before

		// The store's few resend records last a minute, which a quick run does not wait for.
		if err := sleep(b.ctx, size(b, time.Minute, per)+time.Second); err != nil {
			return err
		}
		left, err := b.admin.Keys(b.ctx, size(b, "*", "*:quota-*")).Result()
		if err != nil {
			return err
		}
		b.report(
			row{work: "Quota names, each spent and refused: growth of the process", unit: inBytes, ours: grown, target: atMost(4e6)},
			row{work: "The same: keys in Redis once they have expired", unit: count, ours: float64(len(left)), target: exactly(0)},
		)
		_, err = store.Quota("last", 1, per).Allow(b.ctx, 0) // the store must be alive while it is measured
		return err
	}}
}
