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
	viewLane   view = "lane"
	viewTask   view = "task"
)

// An address names a page. All of it is in the query, where no prefix
// matters and no router or browser tidies a name's slashes and dots away.
type address struct {
	View       view
	Kind, Name string // of a job or a queue
	Lane       string // of a lane, or of the list that a task was opened from
	ID         string // of a task

	// For a job or a task, the position is in the list that it was opened from.
	position
}

// A position says where in a list someone is.
type position struct {
	Show   string // the part of the list: a health, or a tab
	Search string
	Page   int // from 0
	Row    int // on that page, from 1; 0 is none
}

func parseAddress(query url.Values) address {
	number := func(name string) int {
		n, _ := strconv.ParseInt(query.Get(name), 10, 32) // what is not a number is 0
		return int(max(n, 0))
	}
	return address{
		View: view(query.Get("view")), Kind: query.Get("kind"), Name: display.Unescape(query.Get("name")),
		Lane: display.Unescape(query.Get("lane")), ID: display.Unescape(query.Get("id")),
		position: position{
			Show: query.Get("show"), Search: display.Text(query.Get("q")),
			Page: max(number("page")-1, 0), Row: min(number("row"), pageSize),
		},
	}
}

// check refuses an address that cannot name what its view shows.
func (p address) check() error {
	var err error
	switch p.View {
	case viewJob:
		if !slices.Contains(display.JobKinds(), timer.Kind(p.Kind)) {
			return badRequest("a job's kind is timer, schedule, window, leader or ratelimit")
		}
	case viewQueue:
	case viewLane:
		err = backend.CheckName("the lane", p.Lane)
	case viewTask:
		err = backend.CheckName("the id", p.ID)
	default:
		return nil
	}
	if space := queue.Space(p.Kind); p.View != viewJob && space != queue.Tasks && space != queue.HTTP {
		return badRequest("a queue's kind is tasks or http")
	}
	if err == nil {
		err = backend.CheckName("the name", p.Name)
	}
	if err != nil {
		return badRequest(err.Error())
	}
	return nil
}

// A field is a parameter of a link or a form.
type field struct{ Name, Value string }

// Fields returns the parameters that are set.
func (p address) Fields() []field {
	fields := []field{
		{"view", string(p.View)}, {"kind", p.Kind}, {"name", escapeName(p.Name)}, {"lane", escapeName(p.Lane)}, {"id", escapeName(p.ID)},
		{"show", p.Show}, {"q", p.Search},
	}
	if p.Page > 0 {
		fields = append(fields, field{"page", strconv.Itoa(p.Page + 1)})
	}
	if p.Row > 0 {
		fields = append(fields, field{"row", strconv.Itoa(p.Row)})
	}
	return slices.DeleteFunc(fields, func(f field) bool { return f.Value == "" })
}

// URL returns a link from any page to p, with more parameters in pairs.
func (p address) URL(pairs ...string) string {
	var parts []string
	for _, f := range p.Fields() {
		parts = append(parts, f.Name+"="+url.QueryEscape(f.Value))
	}
	for pair := range slices.Chunk(pairs, 2) {
		parts = append(parts, pair[0]+"="+url.QueryEscape(pair[1]))
	}
	return "?" + strings.Join(parts, "&")
}

// ListAnchor scrolls to the page's list, if that has much above it.
func (p address) ListAnchor() string {
	if p.View == viewQueue || p.View == viewLane {
		return "#list"
	}
	return ""
}

// ListURL is a link to the list on the page at p.
func (p address) ListURL() string { return p.URL() + p.ListAnchor() }

// Key is the same for all addresses that show the same job, queue, lane or task.
func (p address) Key() string { return p.withoutPosition().URL() }

// withoutPosition drops what says how someone came to p.
func (p address) withoutPosition() address {
	p.position = position{}
	if p.View == viewTask {
		p.Lane = ""
	}
	return p
}

// pin names a job or a queue within its list; see [pageOfList].
func (p address) pin() string { return p.Kind + ":" + p.Name }

// onPage returns the top of a page of the list.
func (p address) onPage(page int) address {
	p.Page = page
	p.Row = 0
	return p
}

// Showing returns the first page of another part of the list.
func (p address) Showing(part string) address {
	p.Show = part
	return p.onPage(0)
}

// Unsearched returns the first page of the list without its search.
func (p address) Unsearched() address {
	p.Search = ""
	return p.onPage(0)
}

// InQueues reports whether p is among the pages about queues.
func (p address) InQueues() bool {
	return p.View == viewQueues || p.View == viewQueue || p.View == viewLane || p.View == viewTask
}

// Queue returns the queue that p is, or is within.
func (p address) Queue() address { return address{View: viewQueue, Kind: p.Kind, Name: p.Name} }

// InLane returns a lane of that queue.
func (p address) InLane(lane string) address {
	return address{View: viewLane, Kind: p.Kind, Name: p.Name, Lane: lane}
}

// Task returns a task of that queue.
func (p address) Task(id string) address {
	return address{View: viewTask, Kind: p.Kind, Name: p.Name, ID: id}
}

// openedFrom returns the job or task at p, as opened from a row of a list.
func (p address) openedFrom(list address, row int) address {
	p.Lane = list.Lane
	p.position = list.position
	p.Row = row
	return p
}

// Parent returns the list that p is an entry of.
func (p address) Parent() address {
	var list address
	switch {
	case p.View == viewLane:
		return p.Queue().Showing(lanesTab)
	case p.View == viewQueue || p.View == viewQueues:
		return address{View: viewQueues}
	case p.View == viewTask && p.Lane != "":
		list = p.InLane(p.Lane)
	case p.View == viewTask:
		list = p.Queue()
	}
	list.position = p.position
	return list
}

// Label is the name of the job, queue, lane or task at p.
func (p address) Label() string {
	switch p.View {
	case viewTask:
		return label(p.ID)
	case viewLane:
		return label(p.Lane)
	}
	return label(p.Name)
}
