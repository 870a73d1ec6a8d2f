package access_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/access"
)

func TestGate(t *testing.T) {
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	for _, c := range []struct {
		name, token, peer, host string
		header                  []string
		want                    int
	}{
		{"plain client", "", local, "127.0.0.1:7080", nil, 200},
		{"by name", "", "[::1]:5000", "LocalHost.:7080", nil, 200},
		{"IPv6", "", "[::1]:5000", "[::1]", nil, 200},
		{"Unix socket", "", "@", "timerd", nil, 200},
		{"another machine", "", remote, "localhost", nil, 403},
		{"rebound name", "", local, "evil.test:7080", []string{"Sec-Fetch-Site", "same-origin"}, 403},
		{"look-alike name", "", local, "127.0.0.1.evil.test", nil, 403},
		{"unspecified address", "", local, "0.0.0.0:7080", nil, 403},
		{"cross-site image", "", local, "localhost", []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{"page on another port", "", local, "localhost:7080", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"old browser", "", local, "localhost:7080", []string{"Origin", "http://localhost:3000"}, 403},
		{"sandboxed page", "", local, "localhost:7080", []string{"Origin", "null"}, 403},
		{"own page", "", local, "localhost:7080", []string{"Origin", "http://localhost:7080"}, 200},
		{"address bar", "", local, "localhost", []string{"Sec-Fetch-Site", "none"}, 200},
		{"no token", "s3", local, "localhost", nil, 401},
		{"empty token", "s3", local, "localhost", []string{"Authorization", "Bearer "}, 401},
		{"wrong token", "s3", local, "localhost", []string{"Authorization", "Bearer s33"}, 401},
		{"wrong scheme", "s3", local, "localhost", []string{"Authorization", "Basic s3"}, 401},
		{"token from a file", "s3\n", local, "localhost", []string{"Authorization", "Bearer s3"}, 200},
		{"token", "s3", remote, "timerd.test", []string{"Authorization", "bearer  s3"}, 200},
	} {
		r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
		r.RemoteAddr, r.Host = c.peer, c.host
		if c.header != nil {
			r.Header.Set(c.header[0], c.header[1])
		}
		access.New(c.token).Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
		assert.Equal(t, c.want, w.Code, c.name)
		assert.Equal(t, c.want == 401, w.Header().Get("WWW-Authenticate") == "Bearer", c.name)
	}
}
