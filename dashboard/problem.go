package dashboard

import (
	"errors"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// A problem is an error in the words of the page that shows it.
type problem struct {
	Status          int
	Heading, Detail string
}

func (p *problem) Error() string { return p.Heading + ": " + p.Detail }

// Passing reports whether the problem may go away by itself.
func (p *problem) Passing() bool { return p.Status == http.StatusServiceUnavailable }

func redisAway(detail string) *problem {
	return &problem{http.StatusServiceUnavailable, "Redis is not answering", detail}
}

func badRequest(detail string) *problem {
	return &problem{http.StatusBadRequest, "That request makes no sense", sentence(detail)}
}

func conflict(detail string) *problem {
	return &problem{http.StatusConflict, "That did not work", sentence(detail)}
}

func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	detail := display.Text(err.Error())
	switch {
	case errors.Is(err, timer.ErrNoJob):
		return &problem{http.StatusNotFound, "No such job", "It was forgotten, its record has expired, or it has not started yet."}
	case errors.Is(err, queue.ErrNotFound):
		return &problem{http.StatusNotFound, "No such task", "A task is deleted once it has succeeded or been cancelled."}
	case errors.Is(err, backend.ErrDamaged):
		return &problem{http.StatusInternalServerError, "The stored data cannot be read", detail}
	}
	if _, answered := errors.AsType[redis.Error](err); answered {
		return &problem{http.StatusServiceUnavailable, "Redis has refused", detail}
	}
	return redisAway(detail)
}

type problemPage struct {
	frame
	Problem *problem
}

func (d *dashboard) problemPage(at place, p *problem) *problemPage {
	f := d.frame(at).as("problem", p.Heading)
	f.Live = p.Passing()
	return &problemPage{f, p}
}

func (d *dashboard) fail(w http.ResponseWriter, at place, err error) {
	p := explain(err)
	d.render(w, p.Status, d.problemPage(at, p))
}

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string { return capital(strings.TrimSuffix(text, ".")) + "." }

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
