package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `the poller starts, with windows of 200ms
  [0.0s, 0.2s) events [1 2]
  [0.2s, 0.4s) events [3 4]
  [0.4s, 0.6s) events [5 6]
  will try again: [0.6s, 0.8s): the API answered 503 Service Unavailable
  [0.6s, 0.8s) events [7 8]
the poller is down for a second
the poller starts, with windows of 500ms
  [0.8s, 1.0s) events [9 10]
  [1.0s, 1.5s) events [11 12 13 14 15]
  will try again: [1.5s, 2.0s): the API answered 503 Service Unavailable
  [1.5s, 2.0s) events [16 17 18 19 20]
  [2.0s, 2.5s) events [21 22 23 24 25]
  [2.5s, 3.0s) events [26 27 28 29 30]
all 30 events were fetched exactly once
`

func TestOutput(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Equal(t, want, out.String())
}
