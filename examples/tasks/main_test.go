package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const want = `Ada places order-1, which expires in 1s
Bo places order-2, which expires in 1s
Cy places order-3, which expires in 1s
Bo pays, so order-2 will not expire
Cy asks for more time, so order-3 expires in 3s
worker 1 starts on order-1, and is killed
worker 2 expires order-1 (Ada, 1200 cents) at attempt 2
worker 2 expires order-3 (Cy, 9900 cents) at attempt 1
`

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		began := time.Now()
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, want, out.String())
		assert.Equal(t, 3*time.Second, time.Since(began))
	})
}
