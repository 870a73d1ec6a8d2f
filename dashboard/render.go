package dashboard

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/timer/timer/internal/display"
)

//go:embed assets templates
var files embed.FS

// A page is the data for one template.
type page interface{ frameOf() *frame }

// A frame is what every page has.
type frame struct {
	template string

	Title    string
	At       address
	Now      time.Time // by Redis's clock; zero if it was not asked
	Notice   string    // what the last action did
	Live     bool      // it refreshes itself
	Outside  bool      // the visitor has not been let in
	ViewOnly bool      // the visitor may not act
	SignOut  bool

	drawn  string // see [button]
	pinned string // see [pageOfList]
}

func (f *frame) frameOf() *frame { return f }

func (d *dashboard) frame(at address) frame {
	return frame{At: at, SignOut: d.checker.NeedsToken(), drawn: rand.Text()}
}

// named returns the frame with its template and title.
func (f frame) named(template, title string) frame {
	f.template = template
	f.Title = title
	return f
}

// A moment is a time, as seen from the time of the page.
type moment struct {
	time.Time
	Relative string
	Past     bool // by a second or more
}

// When returns t as a moment.
func (f *frame) When(t time.Time) moment {
	return moment{t.UTC(), display.Relative(t, f.Now), f.Now.Sub(t) >= time.Second}
}

// oneLine puts the lines of an error, or of a command's output, side by side.
func oneLine(text string) string {
	return display.Text(strings.NewReplacer("\r\n", " · ", "\n", " · ").Replace(strings.TrimSpace(text)))
}

func exactTime(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 UTC") }

// A tone is the class that gives a thing its colour.
type tone string

const (
	plain tone = "plain"
	good  tone = "good"
	bad   tone = "bad"
	warn  tone = "warn"
	busy  tone = "busy"
	idle  tone = "idle"
)

// A badge is a condition in a word and a colour.
type badge struct {
	Label string
	Tone  tone
}

func parseTemplates(assets map[string]asset) map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"asset":    func(name string) string { return address{}.URL("asset", name, "v", assets[name].version) },
		"text":     display.Text,
		"label":    label,
		"plural":   display.Plural[int],
		"limit":    display.Limit,
		"capital":  capital,
		"oneLine":  oneLine,
		"lines":    display.Lines,
		"count":    display.Count[int],
		"duration": display.Duration,
		"lower":    strings.ToLower,
		"exact":    exactTime,
	}).ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/charts.html", "templates/tasklist.html"))

	pages := map[string]*template.Template{}
	for name := range strings.FieldsSeq("jobs job queues queue lane task confirm problem signin") {
		pages[name] = template.Must(template.Must(shared.Clone()).ParseFS(files, "templates/"+name+".html"))
	}
	return pages
}

func (d *dashboard) html(p page) []byte {
	var out bytes.Buffer
	if err := d.templates[p.frameOf().template].Execute(&out, p); err != nil {
		panic(err) // a fault in an embedded template, which no input can cause
	}
	return out.Bytes()
}

func (d *dashboard) render(w http.ResponseWriter, status int, p page) {
	body := d.html(p)
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the visitor has left
}

// An asset is a file that pages load. Its link has its version, so a browser
// may keep it for good.
type asset struct {
	mediaType, version string
	body               []byte
}

func loadAssets() map[string]asset {
	assets := map[string]asset{}
	for name, mediaType := range map[string]string{
		"base.css": "text/css; charset=utf-8",
		"data.css": "text/css; charset=utf-8",
		"live.js":  "text/javascript; charset=utf-8",
		"press.js": "text/javascript; charset=utf-8",
		"icon.svg": "image/svg+xml",
	} {
		body, _ := files.ReadFile("assets/" + name) // embedded
		assets[name] = asset{mediaType, fmt.Sprintf("%.6x", sha256.Sum256(body)), body}
	}
	return assets
}

func (d *dashboard) serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	a, ok := d.assets[name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", a.mediaType)
	// During a deploy, a page from a newer process may ask an older one.
	if r.URL.Query().Get("v") == a.version {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	_, _ = w.Write(a.body)
}
