package access

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Direct reports whether a program on this machine has sent r to a loopback address
// for itself. A proxy on this machine does that for anyone, so a request with a sign of
// one does not count. HTTP/1.0 is such a sign: no browser speaks it, and nginx does to
// the servers behind it.
func Direct(r *http.Request) bool {
	if !r.ProtoAtLeast(1, 1) || hasProxyHeader(r) || comesFromOuterPage(r) {
		return false
	}
	if reached, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && !reached.IP.IsLoopback() {
		return false
	}
	return Loopback(r.Host) && checkLocal(r) == nil
}

func hasProxyHeader(r *http.Request) bool {
	prefixes := []string{"Forwarded", "Via", "X-Forwarded-", "X-Real-Ip", "X-Envoy-", "Cf-Connecting-Ip", "True-Client-Ip"}
	for name := range r.Header {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return true
		}
	}
	return false
}

// comesFromOuterPage reports whether a browser sees this server at an address that is not loopback.
func comesFromOuterPage(r *http.Request) bool {
	isOuter := func(address string) bool {
		page, err := url.Parse(address)
		return address != "" && (err != nil || !Loopback(page.Host))
	}
	return r.Header.Get("Sec-Fetch-Site") == "same-origin" && (isOuter(r.Header.Get("Origin")) || isOuter(r.Referer()))
}
