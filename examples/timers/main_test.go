package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `A heartbeat, until it is cancelled
     0 ms  beat
   100 ms  beat
   200 ms  beat
   250 ms  cancelled: user
A one-shot that is retried
     0 ms  the mail server is busy
    50 ms  the mail server is busy
   150 ms  sent
A debounce
     0 ms  typed
    50 ms  typed
   100 ms  typed
   200 ms  saved
   300 ms  typed
   400 ms  saved
Idle time-outs in a Group
     0 ms  10000 connections are open, and every tenth keeps talking
   500 ms  9000 were closed, and 1000 are still open
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
	})
}
