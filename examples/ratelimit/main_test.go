package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `OnceEvery: one alert an hour
  replica 1 failed: the pager is unreachable
  replica 2 sent the alert
  replica 3 stayed quiet
Allow: three logins at once, then one a second
  attempt 1 allowed
  attempt 2 allowed
  attempt 3 allowed
  attempt 4 refused; retry in 1s
  attempt 5 allowed
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
	})
}
