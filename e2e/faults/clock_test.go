//go:build unix

package faults

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// clockFile says how far off the clock is of the processes that start in its folder; see testdata.
const clockFile = "clock"

// setClock says how far off the clock that reads a file is from now on.
func setClock(path string, skew time.Duration) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) // it is mapped, so it must not shrink
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(file, binary.NativeEndian, skew), file.Close())
}

// stepHostClocks steps the clock of every process again and again, by up to a day. The last setting
// stays. A holder cannot tell a long step ahead from a suspended machine, so only a third of the
// processes take those. The others go back, and once a little ahead, which must cost them nothing.
func (b *blow) stepHostClocks() (err error) {
	defer b.record(history.Harmless, "", history.Now())
	leaps := map[*process]bool{}
	for _, p := range b.everyProcess() {
		leaps[p] = b.rng.IntN(3) == 0
	}
	for round := range 5 {
		for _, p := range b.everyProcess() {
			step := pick(b.rng, []time.Duration{workload.Lease * 3 / 4, 3 * time.Second, 2 * time.Minute, 24 * time.Hour})
			switch {
			case !leaps[p] && round == 2:
				step = workload.Lease / 8
			case !leaps[p] || b.rng.IntN(2) == 0:
				step = -step
			}
			err = errors.Join(err, p.stepClock(step))
		}
		time.Sleep(workload.Lease / 3)
	}
	return err
}

func (p *process) stepClock(step time.Duration) error {
	defer p.log.Add(history.Event{Op: history.Stepped, Process: p.name, Since: history.Now(), Step: step})
	p.skew += step
	return setClock(p.clock(), p.skew)
}

// stepRedisClock sets Redis's clock back by some seconds, and later puts it right.
func (b *blow) stepRedisClock() error {
	since := history.Now()
	defer b.record(history.Interrupts, "", since)
	err := setClock(b.redis.clock(), -time.Duration(1+b.rng.IntN(3))*time.Second)
	now, unread := b.redis.clients[b.redis.servers[0]].Time(b.t.Context()).Result()
	if unread == nil && !now.Before(history.Now().Add(-time.Second)) {
		err = errors.Join(err, errors.New("Redis's clock has not moved"))
	}
	time.Sleep(2 * workload.Lease)
	defer b.record(history.Hastens, "", history.Now())
	return errors.Join(err, unread, setClock(b.redis.clock(), 0))
}
