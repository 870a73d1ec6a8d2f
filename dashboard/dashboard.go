// Package dashboard is a web page on which people see and control the jobs and
// task queues of a store.
//
// Whoever can reach it can read every payload and press every button. Put it
// behind the application's own sign-in, or give it a [Token].
package dashboard

import (
	"context"
	"html/template"
	"net/http"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/access"
	"github.com/timer/timer/internal/store"
)

const (
	// pageTimeout and actionTimeout bound the wait for a Redis that has gone
	// silent, which a client may not notice for much longer.
	pageTimeout   = 4 * time.Second
	actionTimeout = time.Minute

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type dashboard struct {
	store *timer.Store
	gate  *access.Gate // nil leaves it to the application

	known          []action
	assets         map[string]asset
	templates      map[string]*template.Template
	pages, actions http.Handler
}

// An Option is a setting for [New].
type Option func(*dashboard)

// Token makes people sign in with token, and programs send it as a bearer token.
// If it is empty, as an unset variable is, the dashboard answers only requests
// from this machine to a loopback address.
func Token(token string) Option {
	return func(d *dashboard) { d.gate = new(access.New(token)) }
}

// New returns the dashboard of a store. Its links differ only in their query, so
// it works at any path, with or without [http.StripPrefix]. Its actions are
// POSTs, and refuse requests from pages of another origin.
func New(store *timer.Store, opts ...Option) http.Handler {
	d := &dashboard{store: store, known: append(jobActions(), queueActions()...), assets: loadAssets()}
	for _, opt := range opts {
		opt(d)
	}
	d.templates = parseTemplates(d.assets)
	d.pages = d.within(pageTimeout, d.servePage, "It has not answered for a few seconds.")
	d.actions = d.within(actionTimeout, d.serveAction, "It has not answered for a minute. The action may have been carried out, or a part of it.")
	return d
}

func (d *dashboard) inside() *store.Store { return (*store.Store)(d.store) }

func (d *dashboard) within(limit time.Duration, serve http.HandlerFunc, detail string) http.Handler {
	return http.TimeoutHandler(serve, limit, string(d.html(d.problemPage(place{}, redisAway(detail)))))
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin") // under no-referrer, our own forms would have the Origin "null"
	h.Set("Cache-Control", "no-store")

	switch r.Method {
	case http.MethodGet, http.MethodHead:
		if name := r.URL.Query().Get("asset"); name != "" {
			d.serveAsset(w, r, name)
		} else if d.admit(w, r) {
			d.pages.ServeHTTP(w, r)
		}
	case http.MethodPost:
		d.servePost(w, r)
	default:
		h.Set("Allow", "GET, HEAD, POST")
		http.Error(w, "the dashboard takes GET, HEAD and POST", http.StatusMethodNotAllowed)
	}
}

func (d *dashboard) servePost(w http.ResponseWriter, r *http.Request) {
	const largestForm = 64 << 10
	r.Body = http.MaxBytesReader(w, r.Body, largestForm)
	switch refusal, do := access.CheckOrigin(r), r.URL.Query().Get("do"); {
	case refusal != nil:
		d.refuse(w, refusal)
	case do == "sign-in" && d.hasSignIn():
		d.signIn(w, r)
	case do == "sign-out" && d.hasSignIn():
		access.SignOut(w, r)
		redirect(w, place{}.URL())
	case d.admit(w, r):
		d.actions.ServeHTTP(w, r)
	}
}

func (d *dashboard) servePage(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	at := parsePlace(query)
	p, err := d.load(r.Context(), at)
	if err != nil {
		d.fail(w, at, err)
		return
	}
	p.frameOf().Notice = d.notice(query)
	d.render(w, http.StatusOK, p)
}

func (d *dashboard) load(ctx context.Context, at place) (page, error) {
	if err := at.check(); err != nil {
		return nil, err
	}
	now, err := d.inside().Backend().Now(ctx)
	if err != nil {
		return nil, err
	}
	f := d.frame(at)
	f.Now, f.Live = now, true
	switch at.View {
	case viewJobs:
		return d.jobsPage(ctx, f)
	case viewJob:
		return d.jobPage(ctx, f)
	case viewQueues:
		return d.queuesPage(ctx, f)
	case viewQueue:
		return d.queuePage(ctx, f)
	case viewTask:
		return d.taskPage(ctx, f)
	}
	return nil, &problem{http.StatusNotFound, "No such page", "The address may be cut short or mistyped."}
}

// redirect keeps its target relative. [http.Redirect] would resolve it against
// the request's path, from which a prefix may have been stripped.
func redirect(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusSeeOther)
}
