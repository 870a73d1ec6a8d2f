// Package dashboard is a web page on which people see and control the jobs and
// task queues of a store.
//
// Whoever is let in can read every payload. With neither [Token] nor [Authorize],
// that is only a browser on the same machine, at a loopback address.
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
	// pageTimeout bounds the wait for a Redis that has gone silent.
	pageTimeout = 4 * time.Second

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type dashboard struct {
	store     *timer.Store
	checker   access.Checker
	authorize func(*http.Request) Access // or nil

	assets    map[string]asset
	templates map[string]*template.Template
	actions   http.Handler
}

// An Option is a setting for [New].
type Option func(*dashboard)

// New returns the dashboard of a store. Its links differ only in their query, so
// it works at any path, with or without [http.StripPrefix]. Its actions are
// POSTs, and refuse requests from pages of another origin.
//
// With neither [Token] nor [Authorize], it answers only requests from this machine to a
// loopback address that show no sign of a proxy, and tells others how to open it.
func New(store *timer.Store, opts ...Option) http.Handler {
	d := &dashboard{store: store, checker: access.New(""), assets: loadAssets()}
	for _, opt := range opts {
		opt(d)
	}
	d.templates = parseTemplates(d.assets)
	late := d.problemPage(d.frame(address{}), inDoubt("No answer yet", "It may also still be going on."))
	d.actions = http.TimeoutHandler(http.HandlerFunc(d.serveAction), actionTimeout, string(d.html(late)))
	return d
}

func (d *dashboard) inside() *store.Store { return (*store.Store)(d.store) }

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
		d.serveGet(w, r)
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
		d.refuse(w, notAllowed(refusal.Reason))
	case do == "sign-in" && d.checker.NeedsToken():
		d.signIn(w, r)
	case do == "sign-out" && d.checker.NeedsToken():
		d.checker.SignOut(w, r)
		redirect(w, address{}.URL())
	case d.admit(w, r, Control) == Control:
		d.actions.ServeHTTP(w, r)
	}
}

func (d *dashboard) serveGet(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if name := query.Get("asset"); name != "" {
		d.serveAsset(w, r, name)
		return
	}
	granted := d.admit(w, r, View)
	if granted == Deny {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	f := d.frame(parseAddress(query))
	f.Live = true
	f.ViewOnly = granted == View
	f.pinned = query.Get("pin")

	var err error
	if f.At.View == viewTask && query.Has("download") {
		err = d.servePayload(ctx, w, f.At)
	} else {
		f.Notice = d.noticeOf(ctx, query.Get("done"))
		err = d.servePage(ctx, w, f)
	}
	if err != nil {
		d.fail(w, f, explain(err))
	}
}

func (d *dashboard) servePage(ctx context.Context, w http.ResponseWriter, f frame) error {
	p, err := d.load(ctx, f)
	if err == nil {
		d.render(w, http.StatusOK, p)
	}
	return err
}

func (d *dashboard) load(ctx context.Context, f frame) (page, error) {
	err := f.At.check()
	if err != nil {
		return nil, err
	}
	f.Now, err = d.inside().Backend().Now(ctx)
	if err != nil {
		return nil, err
	}
	switch f.At.View {
	case viewJobs:
		return d.jobsPage(ctx, f)
	case viewJob:
		return d.jobPage(ctx, f)
	case viewQueues:
		return d.queuesPage(ctx, f)
	case viewQueue:
		return d.queuePage(ctx, f)
	case viewLane:
		return d.lanePage(ctx, f)
	case viewTask:
		return d.taskPage(ctx, f)
	}
	return nil, &problem{Status: http.StatusNotFound, Heading: "No such page", Detail: "The address may be cut short or mistyped."}
}

// redirect keeps its target relative. [http.Redirect] would resolve it against
// the request's path, from which a prefix may have been stripped.
func redirect(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusSeeOther)
}
