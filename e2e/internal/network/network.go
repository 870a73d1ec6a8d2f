// Package network is the link between one process of the fault harness and Redis, which fails to
// order. It is also built into timerd, so it imports nothing else of this module.
package network

import (
	"math/rand/v2"
	"time"

	"github.com/timer/timer/internal/testrig/redistest"
)

// The orders.
const (
	DropReplies    = "drop-replies"
	DelayReplies   = "delay-replies"
	SilenceReplies = "silence-replies"
	Silence        = "silence"
	Strand         = "strand"
	Cut            = "cut"
	Heal           = "heal"
)

// delay is a third of a lease.
const delay = 2 * time.Second / 3

// A Link is what a process dials through.
type Link struct {
	Dial redistest.DialFunc

	faults  *redistest.Faults
	rng     *rand.Rand
	dropped func(n int)
	counted int
}

// New returns a healthy link. Each Heal tells dropped how many more replies have been lost.
func New(seed uint64, dropped func(n int)) *Link {
	faults := redistest.NewFaults(nil)
	return &Link{Dial: faults.Dial, faults: faults, rng: rand.New(rand.NewPCG(seed, 0)), dropped: dropped}
}

// Obey carries out an order, and reports whether it was one of the network's.
func (l *Link) Obey(order string) bool {
	switch order {
	case DropReplies:
		l.faults.DropEvery(l.rng, 0.2)
	case DelayReplies:
		l.faults.Delay(delay)
	case SilenceReplies:
		l.faults.SilenceReplies()
	case Silence:
		l.faults.Silence()
	case Strand:
		l.faults.Strand()
	case Cut:
		l.faults.Cut()
	case Heal:
		l.faults.Heal()
		l.dropped(l.faults.Dropped() - l.counted)
		l.counted = l.faults.Dropped()
	default:
		return false
	}
	return true
}
