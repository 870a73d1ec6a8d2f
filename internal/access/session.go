package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	sessionCookie = "timer_session"
	sessionLife   = 12 * time.Hour
)

// SignIn gives a browser a session. Its cookie holds the time when it ends,
// signed with the token, so every process with that token knows it, and a new
// token ends it. [Gate.Check] does not take it in place of the token.
func (g Gate) SignIn(w http.ResponseWriter, r *http.Request) {
	setSession(w, r, g.session(time.Now().Add(sessionLife).Unix()), int(sessionLife.Seconds()))
}

// SignOut makes a browser drop its session.
func SignOut(w http.ResponseWriter, r *http.Request) { setSession(w, r, "", -1) }

// SignedIn reports whether r belongs to a session that has not ended.
func (g Gate) SignedIn(r *http.Request) bool {
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		text, _, _ := strings.Cut(cookie.Value, ".")
		end, err := strconv.ParseInt(text, 10, 64)
		if !g.open && err == nil && time.Now().Unix() < end && hmac.Equal([]byte(cookie.Value), []byte(g.session(end))) {
			return true
		}
	}
	return false
}

func (g Gate) session(end int64) string {
	text, mac := strconv.FormatInt(end, 10), hmac.New(sha256.New, g.digest[:])
	mac.Write([]byte("session until " + text))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// setSession names no Path, so a browser keeps the cookie to the folder in which
// it sees the page. That is right even behind a proxy that rewrites paths.
func setSession(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: value, MaxAge: maxAge,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // a link in an alert opens the page; a POST from elsewhere has no session
		Secure:   r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}
