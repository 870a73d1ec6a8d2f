package access_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/access"
)

// tryToken returns the status that a peer gets, perhaps on behalf of another.
func tryToken(t *testing.T, gate access.Checker, peer, forwardedFor, token string) int {
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	r.RemoteAddr = peer
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	if forwardedFor != "" {
		r.Header.Set("X-Forwarded-For", forwardedFor)
	}
	gate.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	assert.Equal(t, w.Code == http.StatusTooManyRequests, w.Header().Get("Retry-After") == "1")
	return w.Code
}

func TestAClientGetsTenWrongTokensAndThenOneASecond(t *testing.T) {
	t.Parallel()
	for _, peer := range []string{"192.0.2.1:%d", "[2001:db8::%d]:1"} {
		synctest.Test(t, func(t *testing.T) {
			gate, n := access.New("right"), 0
			try := func(token string) int {
				n++
				return tryToken(t, gate, fmt.Sprintf(peer, n), fmt.Sprint("198.51.100.", n), token)
			}
			for range 10 {
				assert.Equal(t, 401, try(""), "asking without a token is no guess")
				assert.Equal(t, 401, try("wrong"))
			}
			assert.Equal(t, 429, try("wrong"))
			assert.Equal(t, 429, try("right"), "or the answer would tell the two apart")
			assert.Equal(t, 200, tryToken(t, gate, "192.0.2.2:1", "", "right"))

			time.Sleep(time.Second)
			assert.Equal(t, []int{401, 429}, []int{try("wrong"), try("wrong")})
			time.Sleep(time.Second)
			assert.Equal(t, 200, try("right"))
		})
	}
}

func TestWrongTokensLockOutNoClientThatHasShownTheRightOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const proxy = "127.0.0.1:1"
		gate := access.New("right")
		assert.Equal(t, 200, tryToken(t, gate, proxy, "", "right"))
		for i := range 20 {
			tryToken(t, gate, proxy, "", "wrong")
			tryToken(t, gate, proxy, fmt.Sprintf("198.51.100.%d, 192.0.2.1", i), "wrong")
		}
		assert.Equal(t, 429, tryToken(t, gate, proxy, "", "wrong"))
		assert.Equal(t, 200, tryToken(t, gate, proxy, "", "right"))
		assert.Equal(t, 429, tryToken(t, gate, proxy, "192.0.2.1", "right"))
		assert.Equal(t, 200, tryToken(t, gate, proxy, "192.0.2.2", "right"))
	})
}
