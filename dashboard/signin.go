package dashboard

import (
	"net/http"

	"github.com/timer/timer/internal/access"
)

type signInPage struct {
	frame
	Wrong string // why the last try was refused
}

// Target is where the form goes. It leads back to the page that was asked for.
func (p *signInPage) Target() string { return p.At.URL("do", "sign-in") }

// checkToken reports whether a request has the token or a session, and otherwise answers it.
func (d *dashboard) checkToken(w http.ResponseWriter, r *http.Request) bool {
	if d.checker.SignedIn(r) {
		return true
	}
	refusal := d.checker.CheckToken(r)
	if refusal != nil {
		d.askForToken(w, r, refusal, "")
	}
	return refusal == nil
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	if refusal := d.checker.Try(r, r.PostFormValue("token")); refusal != nil {
		d.askForToken(w, r, refusal, "That is not the token.")
		return
	}
	d.checker.SignIn(w, r)
	redirect(w, parseAddress(r.URL.Query()).URL())
}

func (d *dashboard) askForToken(w http.ResponseWriter, r *http.Request, refusal *access.Refusal, wrong string) {
	if refusal.Status == http.StatusTooManyRequests {
		wrong = sentence(refusal.Reason)
	}
	refusal.Challenge(w.Header())
	f := frame{template: "signin", Title: "Sign in", At: parseAddress(r.URL.Query()), Outside: true}
	d.render(w, refusal.Status, &signInPage{f, wrong})
}
