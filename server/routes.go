package server

import (
	_ "embed"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/timer/timer/internal/access"
)

const (
	clientTimeout = 30 * time.Second // to send a body, or to take a reply
	redisTimeout  = 5 * time.Second  // for all of a request's calls
)

//go:embed openapi.yaml
var openAPI string

// A route writes its reply, or else returns the error to write.
type route func(http.ResponseWriter, *http.Request) error

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, methods := range map[string]map[string]route{
		"/handler/{cate}":       {"POST": s.withBody(s.setHandler), "DELETE": s.removeHandler},
		"/task/{cate}":          {"POST": s.withBody(s.putTask), "DELETE": s.withBody(s.deleteTask)},
		"/task/{cate}/{key...}": {"GET": s.getTask},
		"/tasks":                {"GET": s.listTasks},
		"/health":               {"GET": s.health, "HEAD": s.health},
		"/api/enqueue":          {"POST": s.withBody(s.enqueue)},
		"/api/dequeue":          {"GET": s.dequeue}, // HEAD would take jobs and show none
		"/api/ack":              {"POST": s.withBody(s.ack)},
		"/api/schedules":        {"GET": s.listSchedules},
		"/api/schedules/{id}":   {"PUT": s.withBody(s.putSchedule), "GET": s.getSchedule, "DELETE": s.deleteSchedule},
		"/openapi.yaml":         {"GET": serveOpenAPI},
	} {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		handle := func(w http.ResponseWriter, r *http.Request) {
			if serve := methods[r.Method]; serve == nil {
				w.Header().Set("Allow", allowed)
				s.writeError(w, r, refuse(http.StatusMethodNotAllowed, "%s takes %s", pattern, allowed))
			} else if err := serve(w, r); err != nil {
				s.writeError(w, r, err)
			}
		}
		mux.HandleFunc(pattern, handle)
		// A trailing slash is taken for these methods only, since the mux cannot
		// tell it from the key "%2F".
		for method := range methods {
			if !strings.HasSuffix(pattern, "...}") {
				mux.HandleFunc(method+" "+pattern+"/{$}", handle)
			}
		}
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.writeError(w, r, refuse(http.StatusNotFound, "there is no route %.80q; /openapi.yaml lists them", r.URL.Path))
	})
	return mux
}

// ServeHTTP answers a request. To mount the routes under a prefix, use
// [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(clientTimeout))
	}
	check := s.checker.Check
	if r.URL.Path == "/health" && s.checker.NeedsToken() {
		check = access.CheckOrigin
	}
	if refused := check(r); refused != nil {
		refused.Challenge(w.Header())
		s.writeError(w, r, &refusal{refused.Status, refused.Reason})
		return
	}
	s.mux.ServeHTTP(w, r)
}

// query, unlike [url.URL.Query], drops nothing in silence, and takes names in any case.
func query(r *http.Request) (url.Values, error) {
	if r.URL.RawQuery == "" {
		return url.Values{}, nil
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalid("the query is malformed: %v", err)
	}
	for name, given := range values {
		if lower := strings.ToLower(name); !values.Has(lower) {
			values[lower] = given
		}
	}
	return values, nil
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	setWriteTimeout(w, clientTimeout)
	_, _ = io.WriteString(w, openAPI)
	return nil
}
