package main

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

func TestServeShowsWhetherItWaitsForAReplica(t *testing.T) {
	t.Parallel()
	master := redistest.Start(t, "--repl-diskless-sync", "no")
	enqueue := func(addr string) int {
		status, _ := httpCall("POST", "http://"+addr+"/api/enqueue", `{"delay":"1h"}`)
		return status
	}
	shows := func(addr, state string) {
		t.Helper()
		_, page := httpCall("GET", "http://"+addr+"/metrics", "")
		assert.Contains(t, page, `timer_store_replica_wait{state="`+state+`"} 1`)
	}
	lenient, log := startServer(t, "serve", "--redis", master.Addr())
	strict, _ := startServer(t, "serve", "--redis", master.Addr(), "--wait-for-replicas", "1")
	assert.Equal(t, 200, enqueue(lenient))
	assert.Equal(t, 503, enqueue(strict))
	shows(lenient, "no_replicas")

	host, port, _ := net.SplitHostPort(master.Addr())
	replica := redistest.Start(t, "--replicaof", host, port)
	require.Eventually(t, func() bool {
		return enqueue(strict) == 200 && enqueue(lenient) == 200 && strings.Contains(log.String(), "a replica confirms each change")
	}, servePatience, 20*time.Millisecond)
	shows(lenient, "waiting")

	replica.Freeze()
	assert.Equal(t, 200, enqueue(lenient))
	log.await(t, "WARN.*no replica confirms")
	shows(lenient, "stopped")
}

func TestANegativeNumberOfReplicasIsRefused(t *testing.T) {
	t.Parallel()
	_, stderr := typed(t, exitUsage, "serve", "--redis", redistest.Start(t).Addr(), "--wait-for-replicas=-1")
	assert.Contains(t, stderr, "WaitForReplicas must not be negative")
}
