// The fault harness adds this file to timerd, with copies of the packages history and network, and
// gives the Redis client harnessDialer.
package main

import (
	"bufio"
	"os"

	"github.com/timer/timer/internal/history"
	"github.com/timer/timer/internal/network"
	"github.com/timer/timer/internal/testrig/redistest"
)

// harnessDialer dials through a network that takes orders on the standard input.
func harnessDialer() redistest.DialFunc {
	log, err := history.Open(os.Getenv("HISTORY"), os.Getenv("PROCESS"))
	if err != nil {
		panic(err)
	}
	go log.WatchOwnStalls()
	log.Add(history.Event{Op: history.Started})
	link := network.New(uint64(os.Getpid()), func(n int) { log.Add(history.Event{Op: history.Dropped, Count: n}) })
	go func() {
		for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
			link.Obey(orders.Text())
		}
	}()
	return link.Dial
}
