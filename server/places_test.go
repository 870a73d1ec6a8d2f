package server

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/delivery"
)

// Whatever comes, waits, hangs or is cancelled, no bound is passed and nothing is left over.
func TestPlacesKeepTheirBounds(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			p := &places{perHost: 1 + rng.IntN(12), overall: 1 + rng.IntN(30), memory: &share{size: 1000}, hosts: map[string]*hostPlaces{}}
			var (
				wg      sync.WaitGroup
				mu      sync.Mutex
				open    = map[string]int{}
				entered int
			)
			count := func(change int, bytes int64, host, lane string) {
				mu.Lock()
				defer mu.Unlock()
				entered++
				for name, bound := range map[string]int{"all": p.overall, host: p.perHost, lane: (p.perHost + 1) / 2} {
					open[name] += change
					assert.LessOrEqual(t, open[name], bound, "seed %d: %s", seed, name)
				}
				open["bytes"] += change * int(bytes)
				assert.LessOrEqual(t, open["bytes"], 1000, "seed %d", seed)
			}
			millis := func(most int) time.Duration { return time.Duration(rng.IntN(most)) * time.Millisecond }
			for range 300 {
				to := delivery.Endpoint{Host: fmt.Sprint("h", rng.IntN(3)), Path: []string{"users", string(rune('a' + rng.IntN(1+rng.IntN(20))))}}
				bytes, lasts, cancelAfter, pause := rng.Int64N(1+rng.Int64N(100)), millis(1+rng.IntN(3000)), millis(5000), time.Duration(rng.IntN(10)/9)
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), cancelAfter)
					defer cancel()
					if held, sentBack := p.enter(ctx, to.Lane(), to, bytes); sentBack == nil {
						count(+1, bytes, to.Host, to.Lane())
						time.Sleep(lasts)
						count(-1, bytes, to.Host, to.Lane())
						p.leave(held, lasts < time.Second, pause)
					}
				})
				time.Sleep(millis(30))
			}
			wg.Wait()
			assert.Positive(t, entered)
			assert.Empty(t, p.hosts, "seed %d", seed)
			assert.Equal(t, []int{0, 0, 0}, []int{p.busy, p.waiting, int(p.memory.used)}, "seed %d", seed)
		})
	}
}
