package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `flood has 500 calls to make
ada has 5 calls to make
bo has 8 calls to make
the partner answers 429, so the queue waits 2s
ada is served
bo is served
flood still has over 450 waiting, which are cancelled
0 calls were over the partner's limit
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		began := time.Now()
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
		assert.Less(t, time.Since(began), 5*time.Second)
	})
}
