// Package access decides who may use timerd's HTTP routes: it checks the token,
// and keeps out web pages that a browser on the same machine has open.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// A Refusal is the answer to a request that may not go on.
type Refusal struct {
	Status int
	Reason string
}

// A Checker decides which requests may go on. With a token, a request must carry it.
// Without one, it must come from this machine and name this machine in its Host header,
// which a page that has pointed its own name at loopback cannot do.
type Checker struct {
	open     bool // there is no token
	digest   [sha256.Size]byte
	throttle *throttle
}

// New returns a Checker. An empty token is none. White space around it, such as the
// line break of a file, is dropped, since no header or form could carry it.
func New(token string) Checker {
	token = strings.TrimSpace(token)
	return Checker{open: token == "", digest: sha256.Sum256([]byte(token)), throttle: newThrottle()}
}

// NeedsToken reports whether the checker has a token.
func (c Checker) NeedsToken() bool { return !c.open }

// accepts reports, in constant time, whether token is the checker's.
func (c Checker) accepts(token string) bool {
	digest := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(digest[:], c.digest[:]) == 1
}

// CheckToken refuses a request that lacks the checker's bearer token or, if there
// is no token, one that is not local. It returns nil for any other.
func (c Checker) CheckToken(r *http.Request) *Refusal {
	if c.open {
		return checkLocal(r)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return &Refusal{http.StatusUnauthorized, "send the token in the header Authorization: Bearer TOKEN"}
	}
	return c.Try(r, token)
}

// Try returns nil if token is the checker's. It refuses a wrong one with 401, and with 429
// once the client of r has sent too many.
func (c Checker) Try(r *http.Request, token string) *Refusal {
	isRight := c.accepts(strings.TrimSpace(token))
	switch {
	case !c.throttle.allow(r, isRight):
		return &Refusal{http.StatusTooManyRequests, "too many wrong tokens have come from this address; try again in a second"}
	case !isRight:
		return &Refusal{http.StatusUnauthorized, "the bearer token is wrong"}
	}
	return nil
}

func checkLocal(r *http.Request) *Refusal {
	switch {
	case r.RemoteAddr == "" || r.RemoteAddr == "@":
		return nil // a Unix socket, which no page can reach
	case !Loopback(r.RemoteAddr):
		return &Refusal{http.StatusForbidden, "this server has no token, so it answers its own machine only"}
	case r.Host != "" && !Loopback(r.Host):
		return &Refusal{http.StatusForbidden, "this server has no token, so the Host header must be localhost or a loopback address"}
	}
	return nil
}

// Loopback reports whether host, with or without a port, can only mean this
// machine. It looks up no name.
func Loopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// CheckOrigin refuses a request that a page of another origin made, and returns
// nil for any other. Unlike [http.CrossOriginProtection] it covers GET, since a
// poll takes jobs.
func CheckOrigin(r *http.Request) *Refusal {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return nil
	case "":
		origin := r.Header.Get("Origin")
		if _, host, _ := strings.Cut(origin, "://"); origin == "" || host != "" && strings.EqualFold(host, r.Host) {
			return nil
		}
	}
	return &Refusal{http.StatusForbidden, "cross-origin requests from web pages are refused"}
}

// Check is CheckOrigin, then CheckToken.
func (c Checker) Check(r *http.Request) *Refusal {
	if refusal := CheckOrigin(r); refusal != nil {
		return refusal
	}
	return c.CheckToken(r)
}

// Protect passes to next the requests that Check allows.
func (c Checker) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := c.Check(r); refusal != nil {
			refusal.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Challenge sets the header that a 401 or a 429 needs.
func (f *Refusal) Challenge(h http.Header) {
	switch f.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		h.Set("Retry-After", "1")
	}
}

// ServeHTTP writes the refusal as plain text.
func (f *Refusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	f.Challenge(w.Header())
	http.Error(w, f.Reason, f.Status)
}
