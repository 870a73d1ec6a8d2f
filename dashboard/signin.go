package dashboard

import (
	"net/http"
	"strings"
)

type signInPage struct {
	frame
	Wrong bool
}

// Target is where the form goes. It leads back to the page that was asked for.
func (p *signInPage) Target() string { return p.At.URL("do", "sign-in") }

// checkToken reports whether a request has the token or a session, and otherwise answers it.
func (d *dashboard) checkToken(w http.ResponseWriter, r *http.Request) bool {
	if d.gate.SignedIn(r) || d.gate.CheckToken(r) == nil {
		return true
	}
	d.askForToken(w, r, false)
	return false
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	if !d.gate.Accepts(strings.TrimSpace(r.PostFormValue("token"))) {
		d.askForToken(w, r, true)
		return
	}
	d.gate.SignIn(w, r)
	redirect(w, parsePlace(r.URL.Query()).URL())
}

func (d *dashboard) askForToken(w http.ResponseWriter, r *http.Request, wrong bool) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	f := frame{template: "signin", Title: "Sign in", At: parsePlace(r.URL.Query()), Outside: true}
	d.render(w, http.StatusUnauthorized, &signInPage{f, wrong})
}
