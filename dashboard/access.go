package dashboard

import (
	"net/http"

	"github.com/timer/timer/internal/access"
)

// Access is what a request may do.
type Access int

// The kinds of access. Any other value is Deny.
const (
	Deny    Access = iota // nothing
	View                  // see every page and payload, with no buttons
	Control               // also press the buttons
)

// Authorize leaves it to the application's own sign-in who may do what. The function
// is called for every request but those for styles and scripts, on the request's
// goroutine, and replaces the limit to this machine. With a [Token] as well, a request
// has to pass both. A nil function is as if the option were not given.
func Authorize(fn func(*http.Request) Access) Option {
	return func(d *dashboard) { d.authorize = fn }
}

// Token makes people sign in with token, and programs send it as a bearer token.
// An empty one, as from an unset variable, is as if the option were not given.
func Token(token string) Option {
	return func(d *dashboard) { d.checker = access.New(token) }
}

const howToOpen = "without a sign-in, this dashboard answers its own machine only, with no proxy between, and the Host header " +
	"must be localhost or a loopback address. Open it there, or through an SSH tunnel or a port-forward. To let others in, " +
	"give dashboard.New the option Token or Authorize, or start timerd with --token"

// admit returns what a request may do. If that is less than it needs, admit answers it.
func (d *dashboard) admit(w http.ResponseWriter, r *http.Request, needed Access) Access {
	if d.checker.NeedsToken() && !d.checkToken(w, r) {
		return Deny
	}
	if d.authorize == nil {
		if !d.checker.NeedsToken() && !access.Direct(r) {
			d.refuse(w, notAllowed(howToOpen))
			return Deny
		}
		return Control
	}
	granted := d.authorize(r)
	switch {
	case granted != View && granted != Control:
		d.refuse(w, notAllowed("the application does not let you see this page. Sign in to it, or ask for access"))
		return Deny
	case granted < needed:
		d.refuse(w, notAllowed("you may look, but not change anything. Nothing was done"))
	}
	return granted
}

// refuse shows a problem to someone who has not been let in.
func (d *dashboard) refuse(w http.ResponseWriter, p *problem) { d.fail(w, frame{Outside: true}, p) }
