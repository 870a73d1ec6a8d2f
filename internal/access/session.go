package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	sessionLife  = 12 * time.Hour
	cookiePrefix = "timer_session_"

	// mostSessions is how many of a request's cookies count, and so how many dashboards can share a folder of one host.
	mostSessions = 8
)

// SignIn gives a browser a session. Its cookie holds the time when it ends,
// signed with the token, so every process with that token knows it, and a new
// token ends it. [Checker.Check] does not take it in place of the token.
func (c Checker) SignIn(w http.ResponseWriter, r *http.Request) {
	c.setSession(w, r, c.sessionUntil(time.Now().Add(sessionLife).Unix()), int(sessionLife.Seconds()))
}

// SignOut makes a browser drop its session. Without one it says nothing, since the
// cookie's name would let anyone test guesses of the token.
func (c Checker) SignOut(w http.ResponseWriter, r *http.Request) {
	if c.SignedIn(r) {
		c.setSession(w, r, "", -1)
	}
}

// SignedIn reports whether r belongs to a session that has not ended. Anyone can make
// the cookie for a guess of the token, so a request with cookies counts as a try.
func (c Checker) SignedIn(r *http.Request) bool {
	cookies := slices.DeleteFunc(r.Cookies(), func(cookie *http.Cookie) bool { return !strings.HasPrefix(cookie.Name, cookiePrefix) })
	if c.open || len(cookies) == 0 {
		return false
	}
	isRight := slices.ContainsFunc(cookies[:min(len(cookies), mostSessions)], c.isSession)
	return c.throttle.allow(r, isRight) && isRight
}

func (c Checker) isSession(cookie *http.Cookie) bool {
	text, _, _ := strings.Cut(cookie.Value, ".")
	end, err := strconv.ParseInt(text, 10, 64)
	return err == nil && time.Now().Unix() < end && hmac.Equal([]byte(cookie.Value), []byte(c.sessionUntil(end)))
}

// cookieName differs between tokens, because a browser shares a host's cookies among
// all its ports.
func (c Checker) cookieName() string { return cookiePrefix + c.sign("cookie name")[:8] }

func (c Checker) sessionUntil(end int64) string {
	text := strconv.FormatInt(end, 10)
	return text + "." + c.sign("session until "+text)
}

func (c Checker) sign(text string) string {
	mac := hmac.New(sha256.New, c.digest[:])
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// setSession names no Path, so a browser keeps the cookie to the folder in which
// it sees the page. That is right even behind a proxy that rewrites paths.
func (c Checker) setSession(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: c.cookieName(), Value: value, MaxAge: maxAge,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // a link in an alert opens the page; a POST from elsewhere has no session
		Secure:   r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}
