package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `two replicas start
  will try again: the mail server refused the report for 00:00:01
  sent the report for 00:00:01
  sent the report for 00:00:02
both are down for two seconds
two new replicas start, and catch up with the latest slot only
  sent the report for 00:00:04
  sent the report for 00:00:05
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
	})
}
