package access

import (
	"net"
	"net/http"
	"slices"
)

// Direct reports whether a program on this machine has sent r to a loopback address
// for itself. A proxy on this machine does that for anyone, so a request with a sign of
// one does not count. HTTP/1.0 is such a sign: no browser speaks it, and nginx does to
// the servers behind it.
func Direct(r *http.Request) bool {
	proxyHeaders := []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}
	if !r.ProtoAtLeast(1, 1) || slices.ContainsFunc(proxyHeaders, func(name string) bool { return len(r.Header[name]) > 0 }) {
		return false
	}
	if reached, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && !reached.IP.IsLoopback() {
		return false
	}
	return Loopback(r.Host) && checkLocal(r) == nil
}
