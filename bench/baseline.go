package main

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// baseline shows what the machine and the server can do without any library.
func baseline() scenario {
	return scenario{
		name:  "baseline",
		about: "a script that does nothing, which bounds any design with one round trip per call",
		run: func(b *bench) error {
			for _, goroutines := range []int{1, 64} {
				got, err := b.alternate(side{"script", func() (figures, error) { return emptyScripts(b, goroutines) }})
				if err != nil {
					return err
				}
				work := fmt.Sprintf("empty script, %d at a time", goroutines)
				b.report(
					row{work: work, unit: perSecond, ours: got["script"]["rate"]},
					row{work: work + ": our CPU", unit: nanoseconds, ours: got["script"]["cpu"]},
					row{work: work + ": Redis's CPU", unit: nanoseconds, ours: got["script"]["redis cpu"]},
				)
			}
			return nil
		},
	}
}

func emptyScripts(b *bench, goroutines int) (figures, error) {
	client, script := b.client(), redis.NewScript("return 1")
	calls := size(b, 10_000, 1_000)
	var (
		rate float64
		cpu  time.Duration
	)
	cost, err := b.redisCost(func() (err error) {
		before := processCPU()
		rate, err = throughput(b.ctx, goroutines, calls, func(int) error { return script.Run(b.ctx, client, nil).Err() })
		cpu = processCPU() - before
		return err
	})
	return figures{"rate": rate, "cpu": float64(cpu) / float64(calls), "redis cpu": float64(cost.cpu) / float64(calls)}, err
}
