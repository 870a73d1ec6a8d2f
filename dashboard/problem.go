package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// A problem is an error in the words of the page that shows it.
type problem struct {
	Status          int
	Heading, Detail string
	Outage          bool // Redis has not answered
}

func (p *problem) Error() string { return p.Heading + ": " + p.Detail }

func badRequest(detail string) *problem {
	return &problem{Status: http.StatusBadRequest, Heading: "That request makes no sense", Detail: sentence(detail)}
}

func notAllowed(detail string) *problem {
	return &problem{Status: http.StatusForbidden, Heading: "Not allowed", Detail: sentence(detail)}
}

func notFound(what, detail string) *problem {
	return &problem{Status: http.StatusNotFound, Heading: "No such " + what, Detail: detail}
}

// conflict is for an action that does not apply to things as they are.
func conflict(detail string) *problem {
	return &problem{Status: http.StatusConflict, Heading: "Nothing was done", Detail: sentence(detail)}
}

// inDoubt is for an action of which the result is not known.
func inDoubt(heading, detail string) *problem {
	return &problem{
		Status: http.StatusServiceUnavailable, Heading: heading,
		Detail: "The action may have been carried out, so look before you try again. " + detail,
	}
}

func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	detail := display.Text(err.Error())
	switch {
	case errors.Is(err, timer.ErrNoJob):
		return notFound("job", "It was forgotten, its record has expired, or it has not started yet.")
	case errors.Is(err, queue.ErrNotFound):
		return notFound("task", "It has finished or been cancelled, or has not been put yet.")
	case errors.Is(err, backend.ErrInvalid):
		return &problem{Status: http.StatusConflict, Heading: "Nothing was done", Detail: detail}
	case errors.Is(err, backend.ErrDamaged):
		return &problem{Status: http.StatusInternalServerError, Heading: "The stored data cannot be read", Detail: detail}
	case errors.Is(err, backend.ErrFull) || backend.Answered(err):
		return &problem{Status: http.StatusServiceUnavailable, Heading: "Redis has refused", Detail: detail}
	case errors.Is(err, context.DeadlineExceeded):
		detail = "It has not answered for a few seconds."
	}
	return &problem{Status: http.StatusServiceUnavailable, Heading: "Redis is not answering", Detail: detail, Outage: true}
}

type problemPage struct {
	frame
	Problem *problem
}

// Back leads from a failed action to the page that it was on, and from a bad address to the first.
func (p *problemPage) Back() string {
	if p.At.check() != nil {
		return address{}.URL()
	}
	return p.At.URL()
}

func (d *dashboard) problemPage(f frame, p *problem) *problemPage {
	f.Live = f.Live && p.Status != http.StatusBadRequest
	return &problemPage{f.named("problem", p.Heading), p}
}

func (d *dashboard) fail(w http.ResponseWriter, f frame, p *problem) {
	d.render(w, p.Status, d.problemPage(f, p))
}

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string { return capital(strings.TrimSuffix(text, ".")) + "." }

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
