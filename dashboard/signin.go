package dashboard

import (
	"net/http"
	"strings"

	"github.com/timer/timer/internal/access"
	"github.com/timer/timer/internal/display"
)

type signInPage struct {
	frame
	Wrong bool
}

// Target is where the form goes. It leads back to the page that was asked for.
func (p *signInPage) Target() string { return p.At.URL("do", "sign-in") }

func (d *dashboard) hasSignIn() bool { return d.gate != nil && d.gate.NeedsToken() }

// admit reports whether a request may go on, and otherwise answers it.
func (d *dashboard) admit(w http.ResponseWriter, r *http.Request) bool {
	if d.gate == nil || d.gate.SignedIn(r) {
		return true
	}
	refusal := d.gate.CheckToken(r)
	switch {
	case refusal == nil:
		return true
	case d.hasSignIn():
		d.askForToken(w, r, false)
	default:
		d.refuse(w, refusal)
	}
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

func (d *dashboard) refuse(w http.ResponseWriter, refusal *access.Refusal) {
	p := d.problemPage(place{}, &problem{refusal.Status, "Not allowed", sentence(display.Text(refusal.Reason))})
	p.Outside = true
	d.render(w, refusal.Status, p)
}
