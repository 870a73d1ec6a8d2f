package dashboard

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// A view is a kind of page.
type view string

const (
	viewJobs   view = ""
	viewJob    view = "job"
	viewQueues view = "queues"
	viewQueue  view = "queue"
	viewTask   view = "task"
)

// A place is the address of a page. All of it is in the query, where no prefix
// matters and no router or browser tidies a name's slashes and dots away.
type place struct {
	View       view
	Kind, Name string // of a job or a queue
	ID         string // of a task

	Show   string // the part of a list: a health, or a task state
	Search string
	Page   int // from 0
}

func parsePlace(query url.Values) place {
	page, _ := strconv.ParseInt(query.Get("page"), 10, 32) // what is not a number is the first page
	return place{
		View: view(query.Get("view")), Kind: query.Get("kind"),
		Name: display.Unescape(query.Get("name")), ID: display.Unescape(query.Get("id")),
		Show: query.Get("show"), Search: display.Text(query.Get("q")), Page: int(max(page, 1) - 1),
	}
}

// check refuses a place that cannot name what its view shows.
func (p place) check() error {
	if p.View != viewJob && p.View != viewQueue && p.View != viewTask {
		return nil
	}
	kinds := []timer.Kind{timer.KindTimer, timer.KindSchedule, timer.KindWindow, timer.KindRateLimit}
	if p.View == viewJob && !slices.Contains(kinds, timer.Kind(p.Kind)) {
		return badRequest("a job's kind is timer, schedule, window or ratelimit")
	}
	if space := queue.Space(p.Kind); p.View != viewJob && space != queue.Tasks && space != queue.HTTP {
		return badRequest("a queue's kind is tasks or http")
	}
	err := backend.CheckName("the name", p.Name)
	if err == nil && p.View == viewTask {
		err = backend.CheckName("the id", p.ID)
	}
	if err != nil {
		return badRequest(err.Error())
	}
	return nil
}

// A field is a parameter of a link or a form.
type field struct{ Name, Value string }

// Fields returns the parameters that are set.
func (p place) Fields() []field {
	fields := []field{
		{"view", string(p.View)}, {"kind", p.Kind}, {"name", spell(p.Name)}, {"id", spell(p.ID)},
		{"show", p.Show}, {"q", p.Search},
	}
	if p.Page > 0 {
		fields = append(fields, field{"page", strconv.Itoa(p.Page + 1)})
	}
	return slices.DeleteFunc(fields, func(f field) bool { return f.Value == "" })
}

// URL returns a link from any page to p, with more parameters in pairs.
func (p place) URL(pairs ...string) string {
	var parts []string
	for _, f := range p.Fields() {
		parts = append(parts, f.Name+"="+url.QueryEscape(f.Value))
	}
	for pair := range slices.Chunk(pairs, 2) {
		parts = append(parts, pair[0]+"="+url.QueryEscape(pair[1]))
	}
	return "?" + strings.Join(parts, "&")
}

// spell writes a name in printable characters, since a form would alter line
// breaks and bytes that are not UTF-8. [display.Unescape] undoes it.
func spell(name string) string { return display.Text(strings.ReplaceAll(name, `\`, `\\`)) }

// Showing returns the first page of another part of the list.
func (p place) Showing(part string) place {
	p.Show, p.Page = part, 0
	return p
}

// Unsearched returns the first page of the list without its search.
func (p place) Unsearched() place {
	p.Search, p.Page = "", 0
	return p
}

// InQueues reports whether p is among the pages about queues.
func (p place) InQueues() bool {
	return p.View == viewQueues || p.View == viewQueue || p.View == viewTask
}

// Parent returns the list that p is an entry of.
func (p place) Parent() place {
	switch {
	case p.View == viewTask:
		return place{View: viewQueue, Kind: p.Kind, Name: p.Name}
	case p.InQueues():
		return place{View: viewQueues}
	}
	return place{}
}

// Label is the name of the job, queue or task at p.
func (p place) Label() string {
	if p.View == viewTask {
		return label(p.ID)
	}
	return label(p.Name)
}

// label makes a name printable. One that is all spaces gets quotes, to leave something to click.
func label(name string) string {
	if name != "" && strings.TrimSpace(display.Text(name)) == "" {
		return `"` + name + `"`
	}
	return display.Text(name)
}
