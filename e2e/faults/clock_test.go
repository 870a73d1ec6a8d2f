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

// setClock says, in whole seconds, how far off the clock that reads a file is from now on.
func setClock(path string, skew time.Duration) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) // it is mapped, so it must not shrink
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(file, binary.NativeEndian, int32(skew/time.Second)), file.Close())
}

// stepHostClocks sets the clock of every process, again and again, to up to a day ahead or behind.
// The last setting stays. A holder cannot tell a step ahead from a suspended machine, and so gives
// up its leases.
func (b *blow) stepHostClocks() (err error) {
	defer b.record(history.Interrupts, "", history.Now())
	for range 5 {
		for _, p := range b.everyProcess() {
			size := pick(b.rng, []time.Duration{time.Second, 3 * time.Second, 2 * time.Minute, 24 * time.Hour})
			err = errors.Join(err, setClock(p.clock(), size*time.Duration(b.rng.IntN(3)-1)))
		}
		time.Sleep(workload.Lease / 3)
	}
	return err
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
