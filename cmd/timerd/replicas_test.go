package main

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestServeShowsWhetherItWaitsForAReplica(t *testing.T) {
	t.Parallel()
	master := redistest.Start(t, "--repl-diskless-sync", "no")
	enqueue := func(addr string) int {
		status, _ := httpCall("POST", "http://"+addr+"/api/enqueue", `{"delay":"1h"}`)
		return status
	}
	lenient, log := startServer(t, "serve", "--redis", master.Addr())
	strict, _ := startServer(t, "serve", "--redis", master.Addr(), "--wait-for-replicas", "1")
	// A machine that stands still makes a replica seem slow for a while.
	comesToShow := func(state, logged string) {
		t.Helper()
		testrig.Until(t, state, func() bool {
			require.Equal(t, 200, enqueue(lenient))
			_, page := httpCall("GET", "http://"+lenient+"/metrics", "")
			return strings.Contains(page, `timer_store_replica_wait{state="`+state+`"} 1`) && regexp.MustCompile(logged).MatchString(log.String())
		})
	}
	assert.Equal(t, 503, enqueue(strict))
	comesToShow("no_replicas", "")

	host, port, _ := net.SplitHostPort(master.Addr())
	replica := redistest.Start(t, "--replicaof", host, port)
	testrig.Until(t, "the replica to confirm", func() bool { return enqueue(strict) == 200 })
	comesToShow("waiting", "a replica confirms each change")

	replica.Freeze()
	comesToShow("stopped", "WARN.*no replica confirms")
}

func TestANegativeNumberOfReplicasIsRefused(t *testing.T) {
	t.Parallel()
	_, stderr := typed(t, exitUsage, "serve", "--redis", redistest.Start(t).Addr(), "--wait-for-replicas=-1")
	assert.Contains(t, stderr, "WaitForReplicas must not be negative")
}
