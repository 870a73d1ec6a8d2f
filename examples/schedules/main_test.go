package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `ada in Berlin wants a report every two seconds
  ada@example.com gets the report of 01:00:02 CET
bo in Tokyo wants one every second
  bo@example.com gets the report of 09:00:03 JST
the worker stops
bo moves to New York, and a new worker sends what was due
  ada@example.com gets the report of 01:00:04 CET
  bo@example.com gets the report of 19:00:04 EST
  bo@example.com gets the report of 19:00:05 EST
ada pauses her report
bo cancels his
ada resumes hers
  ada@example.com gets the report of 01:00:08 CET
ada would rather have it on Mondays at nine
her next is due on Monday, 3 January, at 08:00 UTC
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
	})
}
